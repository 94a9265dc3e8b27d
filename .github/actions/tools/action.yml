name: tools
description: What the scripts in .ci need beside the runner's own Rust, git and Python.

runs:
  using: composite
  steps:
    - uses: actions/setup-node@v4
      with:
        node-version: 22
    - uses: mamba-org/setup-micromamba@v2
      with:
        micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
        init-shell: none
    - shell: bash
      run: echo "$RUNNER_TEMP/micromamba" >>"$GITHUB_PATH"
    # Ubuntu's AppArmor would stop codex's sandbox, and the tests' own namespaces.
    - if: runner.os == 'Linux'
      shell: bash
      run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    # The tests edit files with GNU sed's -i.
    - if: runner.os == 'macOS'
      shell: bash
      run: |
        brew install gnu-sed
        echo "$(brew --prefix gnu-sed)/libexec/gnubin" >>"$GITHUB_PATH"
