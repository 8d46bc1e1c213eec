name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

jobs:
  campaign:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Restore the campaign
        uses: actions/cache/restore@v4
        with:
          path: shapefuzz-out
          key: campaign-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: campaign-
      - name: Drop the reports of the last run
        run: rm -f shapefuzz-out/{summary.md,summary.json,junit.xml,report.html}
      - name: Fuzz
        run: |
          baseline=()
          if [ -f shapefuzz-baseline.toml ]; then baseline=(--baseline shapefuzz-baseline.toml); fi
          ./dev nightly --time 1h "${baseline[@]}"
      - name: Keep the campaign
        if: always()
        uses: actions/cache/save@v4
        with:
          path: shapefuzz-out
          key: campaign-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Publish the summary
        if: always()
        run: |
          { cat shapefuzz-out/summary.md || echo "## shapefuzz: the run wrote no report"; } >> "$GITHUB_STEP_SUMMARY"
      - name: Publish the report
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: shapefuzz-report
          path: |
            shapefuzz-out
            !shapefuzz-out/campaign.*
