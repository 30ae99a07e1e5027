"""The regression gate, `nlpbench check`: tests whether a change made a system worse, slower or larger."""
