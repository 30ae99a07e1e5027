from nlpbench_adapters.protocol import Context
from nlpbench_adapters.training.loop import Schedule, fit_learner
from tests.adapters import toy_corpus


def test_training_loop_keeps_checkpoint_with_best_dev_score(tmp_path):
    class Learner:
        step_count = 0
        set_seed = save_state = load_state = lambda *_: None

        def update_weights(self, examples, learning_rate):
            self.step_count += 1

        def compute_dev_score(self):
            return -abs(self.step_count - 30)

        def save_model(self, directory):
            (directory / "steps").write_text(str(self.step_count))

    examples = toy_corpus.generate_examples(10, 0)
    schedule = Schedule(steps=100, max_epochs=1000, batch_size=2, learning_rate=0.1)
    fit_learner(Learner(), examples, examples, schedule=schedule, context=Context(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert (tmp_path / "model/steps").read_text() == "30"
