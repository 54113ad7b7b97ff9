name: Deploy one stack
on:
  workflow_call:
    inputs:
      stack:
        type: string
        required: true

jobs:
  up:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    environment: ${{ inputs.stack }}
    env:
      STACK: ${{ inputs.stack }}
      PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          provider: ${{ vars.GCP_IDENTITY_PROVIDER }}
          account: ${{ vars.GCP_DEPLOY_ACCOUNT }}
      - name: Preview with policies
        run: >-
          pulumi preview --stack "$STACK" --parallel 64
          --policy-pack policies --policy-pack-config "policies/limits/$STACK.json"
      - name: Update
        run: >-
          pulumi up --stack "$STACK" --yes --skip-preview --parallel 64
          --policy-pack policies --policy-pack-config "policies/limits/$STACK.json"
