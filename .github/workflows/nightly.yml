name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

jobs:
  slow-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: ./dev slow
  campaign:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      # The newest torch that pip can see. Set the variable to PyTorch's index of nightly builds to test those.
      SHAPEFUZZ_TORCH: torch>=2.9.0.dev0
      PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_NIGHTLY_INDEX }}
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
      - name: Install torch, and the last release before it
        run: |
          ./dev nightly --help >/dev/null
          tested=$(.tox/nightly/bin/python -c "import torch; print(*torch.__version__.split('.')[:2], sep='.')")
          python -m venv last-release
          PIP_EXTRA_INDEX_URL= last-release/bin/pip install --quiet numpy expecttest "torch<$tested"
      - name: Fuzz
        run: |
          baseline=()
          if [ -f shapefuzz-baseline.toml ]; then baseline=(--baseline shapefuzz-baseline.toml); fi
          ./dev nightly --time 1h --against last-release/bin/python "${baseline[@]}"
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
