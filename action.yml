name: evalake change test
description: Test a change to an LLM product against production, and report it on the pull request.
branding: {icon: check-circle, color: green}

inputs:
  evaluation:
    description: The evaluation's file or name.
    required: true
  mode:
    description: "`test` tests a change. `record` stores this branch's production for later tests."
    default: test
  candidate:
    description: The variant to test or record. By default, the file's production variant.
  prompt-file:
    description: A system prompt to test in place of the candidate's own.
  model:
    description: A model to test in place of the candidate's own, such as openai/gpt-4o-mini.
  provider:
    description: The model's provider, when `model` does not start with it.
  stage:
    description: Run only this stage of the gate.
  trials:
    description: Trials per case. By default, the file's.
  max-cost:
    description: Stop at this cost, in US dollars.
  environment:
    description: A named environment of the evaluation. Each has its own production.
  allow-production:
    description: Call endpoints of an environment that is marked production.
    default: "false"
  baseline-file:
    description: A baseline's file, in place of the Actions cache. `test` reads it; `record` writes it.
  fail-on-blocked:
    description: With false, a blocked verdict only warns. Having no verdict still fails.
    default: "true"
  comment:
    description: Keep a comment on the pull request up to date.
    default: "true"
  timeout-minutes:
    description: Give up, and fail, after this long.
    default: "20"
  github-token:
    description: The token that comments. It needs `pull-requests` write access.
    default: ${{ github.token }}
  working-directory:
    description: The workspace's folder. Other paths start from it.
    default: .
  python:
    description: The Python 3.14 to install evalake with, as a version or a path.
    default: "3.14"
  requirements:
    description: A requirements file of packages that Python targets and graders import.

outputs:
  verdict:
    description: ready, blocked or undecided.
    value: ${{ steps.run.outputs.verdict }}
  test-id:
    description: The change test's id.
    value: ${{ steps.run.outputs.test-id }}
  report-url:
    description: The comment's address or, with no comment, the job summary's.
    value: ${{ steps.run.outputs.report-url }}
  report-path:
    description: The whole report as an HTML file, to upload as an artifact.
    value: ${{ steps.run.outputs.report-path }}

# Inputs reach the shell only as variables: in a script's text they would be run as code.
runs:
  using: composite
  steps:
    - name: Install evalake
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        REQUIREMENTS: ${{ inputs.requirements }}
      run: |
        venv="$RUNNER_TEMP/evalake"
        uv="$RUNNER_TEMP/evalake-uv/bin/uv"
        add() { "$uv" pip install --quiet --no-config --python "$venv/bin/python" "$@"; }
        if [ ! -x "$venv/bin/evalake" ]; then
          python3 -m venv "$RUNNER_TEMP/evalake-uv"
          "$RUNNER_TEMP/evalake-uv/bin/python" -m pip install --quiet uv
          # It sees what the job has installed in that Python, and changes none of it.
          UV_PYTHON_PREFERENCE=system "$uv" venv --quiet --no-config --no-project --clear \
            --system-site-packages --python "$PYTHON" "$venv"
          add "$GITHUB_ACTION_PATH"
        fi
        if [ -n "$REQUIREMENTS" ]; then
          add --requirements "$REQUIREMENTS" "$GITHUB_ACTION_PATH"
        fi

    - name: Name the baseline
      id: baseline
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        EVALAKE_INPUT_EVALUATION: ${{ inputs.evaluation }}
        EVALAKE_INPUT_MODE: ${{ inputs.mode }}
        EVALAKE_INPUT_ENVIRONMENT: ${{ inputs.environment }}
      run: |
        "$RUNNER_TEMP/evalake/bin/evalake" github cache

    - name: Restore the baseline
      if: steps.baseline.outputs.mode == 'test' && inputs.baseline-file == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.baseline.outputs.path }}
        key: ${{ steps.baseline.outputs.key }}
        restore-keys: ${{ steps.baseline.outputs.prefix }}

    - name: Run evalake
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        EVALAKE_INPUT_EVALUATION: ${{ inputs.evaluation }}
        EVALAKE_INPUT_MODE: ${{ inputs.mode }}
        EVALAKE_INPUT_CANDIDATE: ${{ inputs.candidate }}
        EVALAKE_INPUT_PROMPT_FILE: ${{ inputs.prompt-file }}
        EVALAKE_INPUT_MODEL: ${{ inputs.model }}
        EVALAKE_INPUT_PROVIDER: ${{ inputs.provider }}
        EVALAKE_INPUT_STAGE: ${{ inputs.stage }}
        EVALAKE_INPUT_TRIALS: ${{ inputs.trials }}
        EVALAKE_INPUT_MAX_COST: ${{ inputs.max-cost }}
        EVALAKE_INPUT_ENVIRONMENT: ${{ inputs.environment }}
        EVALAKE_INPUT_ALLOW_PRODUCTION: ${{ inputs.allow-production }}
        EVALAKE_INPUT_BASELINE_FILE: ${{ inputs.baseline-file }}
        EVALAKE_INPUT_FAIL_ON_BLOCKED: ${{ inputs.fail-on-blocked }}
        EVALAKE_INPUT_COMMENT: ${{ inputs.comment }}
        EVALAKE_INPUT_TIMEOUT_MINUTES: ${{ inputs.timeout-minutes }}
        EVALAKE_INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
      # With exec, the runner's signal to cancel reaches evalake.
      run: |
        exec "$RUNNER_TEMP/evalake/bin/evalake" github run

    - name: Save the baseline
      if: steps.baseline.outputs.mode == 'record' && inputs.baseline-file == ''
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.baseline.outputs.path }}
        key: ${{ steps.baseline.outputs.key }}
