name: Preview
on: pull_request
permissions:
  contents: read
concurrency:
  group: preview-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  preview:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      id-token: write
    strategy:
      fail-fast: false
      matrix:
        stack: [dev, prod]
    env:
      STACK: ${{ matrix.stack }}
      BASE: ${{ github.event.pull_request.base.sha }}
      PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
      # A fork gets no identity, and so a report from the config alone.
      PROVIDER: ${{ !github.event.pull_request.head.repo.fork && vars.GCP_IDENTITY_PROVIDER || '' }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          provider: ${{ env.PROVIDER }}
          account: ${{ vars.GCP_PREVIEW_ACCOUNT }}
      - name: Preview with policies
        if: env.PROVIDER != ''
        env:
          PULUMI_ENABLE_STREAMING_JSON_PREVIEW: "true"
        run: >-
          pulumi preview --stack "$STACK" --json --parallel 64
          --policy-pack policies --policy-pack-config "policies/limits/$STACK.json"
          > preview.json
      - name: Report
        if: ${{ !cancelled() }}
        run: |
          # The reports of all stacks share one comment of 65,536 characters.
          flags=(--stack "$STACK" --against "$BASE" --max-bytes 31000)
          if [ -f preview.json ]; then flags+=(--preview preview.json); fi
          status=0
          .venv/bin/gpufleet plan "${flags[@]}" > "$STACK.md" 2> errors.txt || status=$?
          if [ "$status" -gt 1 ]; then
            { echo "### $STACK: no report"; echo; head -c 20000 errors.txt | sed 's/^/    /'; } > "$STACK.md"
          fi
          cat "$STACK.md" >> "$GITHUB_STEP_SUMMARY"
          exit "$status"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report-${{ matrix.stack }}
          path: ${{ matrix.stack }}.md

  comment:
    needs: preview
    if: ${{ !cancelled() && !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: report-*
          merge-multiple: true
      - name: Write or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          { echo '<!-- gpufleet -->'; for report in ./*.md; do cat "$report"; echo; done; } > body.txt
          ours='.[] | select(.user.type == "Bot" and (.body | startswith("<!-- gpufleet -->"))) | .id'
          issues="repos/$GITHUB_REPOSITORY/issues"
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | sed -n 1p)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field body=@body.txt
          else
            gh api --silent "$issues/$NUMBER/comments" --field body=@body.txt
          fi
