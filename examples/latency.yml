# Copy this to .github/workflows/, and change the lines that say "yours".
name: latency
on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  call:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the agent and otelvoice
        run: |
          pip install -r requirements.txt  # yours
          pip install "otelvoice[call] @ git+$OTELVOICE_URL"
        env:
          OTELVOICE_URL: ${{ vars.OTELVOICE_URL }}  # where you keep otelvoice
      - name: Phone the agent
        run: |
          otelvoice call ws://localhost:8765/ws --protocol twilio --out run \
            --budget sub-second --markdown -- python bot.py > summary.md  # yours
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}  # yours
      - name: Post the summary
        if: ${{ !cancelled() }}
        run: |
          [ -s summary.md ] || echo "The agent could not be called. See the log." > summary.md
          cat summary.md >> "$GITHUB_STEP_SUMMARY"
          gh pr comment "$NUMBER" --body-file summary.md || true  # a fork's token cannot comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: calls
          path: run
