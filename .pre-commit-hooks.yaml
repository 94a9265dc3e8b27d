- id: rubber-duck-gate
  name: rubber-duck gate
  description: Allow a commit only when a converged review covers exactly its content.
  entry: rubber-duck gate
  language: rust
  pass_filenames: false
  always_run: true
  verbose: true
  stages: [pre-commit]
- id: rubber-duck-gate-push
  name: rubber-duck gate --pre-push
  description: Allow a push only when converged reviews cover its new commits. It sees only the first ref of a push; `rubber-duck install hook --pre-push` gates them all.
  entry: rubber-duck gate --pre-push
  language: rust
  pass_filenames: false
  always_run: true
  verbose: true
  stages: [pre-push]
