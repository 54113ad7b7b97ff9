name: Deploy
on:
  push:
    branches: [main]
permissions:
  contents: read
# Never cancelled: a killed update needs `gpufleet recover`.
concurrency: deploy

jobs:
  dev:
    if: vars.GCP_IDENTITY_PROVIDER != ''
    uses: ./.github/workflows/deploy-stack.yml
    with:
      stack: dev
    permissions:
      contents: read
      id-token: write

  prod:
    needs: dev
    uses: ./.github/workflows/deploy-stack.yml
    with:
      stack: prod
    permissions:
      contents: read
      id-token: write
