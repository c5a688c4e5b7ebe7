# Copy this to .github/workflows/render.yml, and edit the manifest's path and the matrix.
#
# When a job fails, run this in the root of your clone, with the id from the run's URL:
#   gh run download RUN_ID -p 'bundle-*' -D bundle
#   python3 scripts/render-verify.py --from bundle --html report.html    then look at the page
#   python3 scripts/render-verify.py --accept --from bundle
# and commit the references. A new backend is started in the same way.
name: render

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  verify:
    name: ${{ matrix.runner }}, shard ${{ matrix.shard }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      fail-fast: false # A failure in one job says nothing about the others.
      matrix:
        runner: [ubuntu-latest, macos-latest, windows-latest] # Each OS has its own backend.
        shard: [1, 2, 3] # Use fewer shards than the manifest has scenes.
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true # In case the references are in Git LFS.

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Build, capture and compare
        run: >-
          python scripts/render-verify.py --manifest references/manifest.json
          --shard ${{ matrix.shard }}/3
          --bundle bundle
          --junit bundle/junit.xml

      - name: Upload the bundle, with its review page
        if: ${{ !cancelled() }} # A merge needs the shards that passed too.
        uses: actions/upload-artifact@v6
        with:
          name: bundle-${{ matrix.runner }}-${{ matrix.shard }}
          path: bundle/
          retention-days: 14

  report:
    name: all shards
    needs: verify
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true

      - uses: actions/download-artifact@v6
        with:
          pattern: bundle-*
          path: bundle

      - name: Merge the bundles
        run: python3 scripts/render-verify.py --from bundle --html report.html

      - uses: actions/upload-artifact@v6
        if: failure()
        with:
          name: review-page
          path: report.html
          retention-days: 14

  changes:
    name: changed references
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The merge base must be there.
          lfs: true

      - name: List them
        run: python3 scripts/render-verify.py --changes "origin/$GITHUB_BASE_REF" --html changes.html

      - uses: actions/upload-artifact@v6
        with:
          name: changed-references
          path: changes.html
          retention-days: 14
