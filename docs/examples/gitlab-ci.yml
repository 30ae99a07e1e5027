nlpbench:
  image: python:3.14
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: 0
  script:
    - pip install uv
    - uv run nlpbench check --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --junit nlpbench.xml
  allow_failure:
    exit_codes: 3 # "undecided" and "not comparable" are shown as warnings
  artifacts:
    when: always
    reports:
      junit: nlpbench.xml
