# Save as .github/workflows/change-test.yml.
# Replace OWNER/evalake with your own copy of the evalake repository on GitHub.
name: Change test
on: pull_request

permissions:
  contents: read
  pull-requests: write

# A newer commit makes the older one's test needless.
concurrency:
  group: change-test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  change-test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - id: evalake
        uses: OWNER/evalake@main
        with:
          evaluation: support.yaml
          max-cost: 5
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - if: always() && steps.evalake.outputs.report-path
        uses: actions/upload-artifact@v4
        with:
          name: change-test
          path: ${{ steps.evalake.outputs.report-path }}
