- id: rubber-duck-gate
  name: rubber-duck gate
  description: Allow a commit only when a converged review covers exactly its content.
  entry: rubber-duck gate
  language: rust
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
