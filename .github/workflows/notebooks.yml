name: Notebooks

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nbval:
    strategy:
      fail-fast: false
      matrix:
        # The weekly run adds the newest releases, to show what an update of PyTorch would break.
        versions: ${{ fromJSON(contains(fromJSON('["push", "pull_request"]'), github.event_name) && '["pinned"]' || '["pinned", "newest"]') }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      COURSE_STRICT: "1"
      COURSE_DATA: full
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Make room for PyTorch, and install the data
        run: |
          sudo rm -rf /usr/share/dotnet /usr/local/lib/android
          sudo apt-get update
          sudo apt-get install -y dataset-fashion-mnist g++
      - name: Install the tested versions
        if: matrix.versions == 'pinned'
        run: pip install --no-cache-dir -r requirements.txt
      - name: Install the newest versions
        if: matrix.versions == 'newest'
        run: pip install --no-cache-dir --upgrade torch torchvision -e ".[tools,test]"
      - run: course doctor
      - run: pytest --nbval notebooks labs solutions

  core-path:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install as a learner does
        run: python start.py doctor
      - run: python start.py install --all
      - run: ${{ runner.os == 'Windows' && '.venv/Scripts/python' || '.venv/bin/python' }} -m tests.core_path
