# Save as .github/workflows/record-baseline.yml.
# Replace OWNER/evalake with your own copy of the evalake repository on GitHub.
# For an endpoint, run this job after the one that deploys main.
name: Record production
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

# One at a time, so that the newest baseline is the newest commit's.
concurrency: record-baseline

jobs:
  record:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/evalake@main
        with:
          mode: record
          evaluation: support.yaml
          max-cost: 5
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
