name: Set up gpufleet
description: Installs Pulumi and the program, and signs in to Google Cloud without a key.
inputs:
  provider:
    description: The workload identity provider. Without one, nothing signs in.
    default: ""
  account:
    description: The service account to act as.
    default: ""
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        cache: pip
    - run: make install
      shell: bash
    - if: inputs.provider != ''
      uses: google-github-actions/auth@v3
      with:
        workload_identity_provider: ${{ inputs.provider }}
        service_account: ${{ inputs.account }}
    - if: inputs.provider != ''
      uses: google-github-actions/setup-gcloud@v3
      with:
        install_components: gke-gcloud-auth-plugin
    - if: inputs.provider != ''
      uses: pulumi/actions@v6
