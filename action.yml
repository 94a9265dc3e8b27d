name: rubber-duck
description: Check the signed review receipts of a pull request, or have a model review it.

inputs:
  mode:
    description: "`receipts` checks them, and needs no secret. `review` runs double-check."
    required: true
  token:
    description: Reads the repository, and in a review posts the verdict. No model sees it.
    default: ${{ github.token }}
  reviewer:
    description: For `review`, as --reviewer. An earlier step installs its CLI.
    default: ""
  model:
    description: For `review`, as --model.
    default: ""
  effort:
    description: For `review`, as --effort.
    default: ""

runs:
  using: composite
  # Every value reaches a script as a variable, so none can become code.
  steps:
    - name: Install rubber-duck
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install.sh"'
    - name: Check the pull request
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/run.sh"'
      env:
        DUCK_MODE: ${{ inputs.mode }}
        DUCK_TOKEN: ${{ inputs.token }}
        DUCK_REVIEWER: ${{ inputs.reviewer }}
        DUCK_MODEL: ${{ inputs.model }}
        DUCK_EFFORT: ${{ inputs.effort }}
        DUCK_PULL: ${{ github.event.pull_request.html_url }}
        DUCK_BASE: ${{ github.event.pull_request.base.ref }}
        DUCK_BASE_URL: ${{ github.event.pull_request.base.repo.clone_url }}
        DUCK_HEAD: ${{ github.event.pull_request.head.sha }}
        DUCK_HEAD_URL: ${{ github.event.pull_request.head.repo.clone_url }}
        DUCK_EVENT_ACTION: ${{ github.event.action }}
        DUCK_FORMER_BASE: ${{ github.event.changes.base.ref.from }}
        DUCK_GROUP_BASE: ${{ github.event.merge_group.base_ref }}
        DUCK_GROUP_REF: ${{ github.event.merge_group.head_ref }}
        DUCK_GROUP_HEAD: ${{ github.event.merge_group.head_sha }}
        DUCK_GROUP_URL: ${{ github.event.repository.clone_url }}
