name: nlpbench
on: pull_request
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # fetches the merge commit and its first parent, which is the base
      - uses: astral-sh/setup-uv@v6
      - run: >-
          uv run nlpbench check --base HEAD^1
          --markdown "$GITHUB_STEP_SUMMARY" --junit nlpbench.xml
