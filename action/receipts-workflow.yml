on:
  pull_request:
    types: [opened, synchronize, reopened, edited]
  merge_group:
permissions:
  contents: read
  pull-requests: read
jobs:
  receipts:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/rubber-duck@COMMIT
        with:
          mode: receipts
