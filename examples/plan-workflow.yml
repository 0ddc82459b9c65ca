# A GitHub workflow that puts the tenants' plan on each pull request, and fails if a tenant is refused.
# Copy it to .github/workflows/ in the repository of your inventory. docs/plan.md says what it needs.
name: Plan

# Never pull_request_target: an inventory's templates are code, and a fork's would run with the secrets.
"on": pull_request

permissions: {}

concurrency:
  group: plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan:
    # Any runner that has Helm, and reaches the host's API and the tenants'.
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    # It holds the secret. Give it required reviewers, unless all who can push a branch may read the host's Secrets.
    environment: plan
    permissions:
      contents: read
    steps:
      # The job fails and is not skipped, since a skipped job passes as a required check.
      - name: Refuse a pull request from a fork
        if: github.event.pull_request.head.repo.full_name != github.repository
        run: |
          echo "A fork gets no plan. Review its change, and push it to a branch of this repository."
          exit 1

      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install Ansible and the collection
        run: |
          pip install --requirement requirements.txt
          ansible-galaxy collection install --requirements-file requirements.yml

      - name: Make the plan
        env:
          PLAN_KUBECONFIG: ${{ secrets.PLAN_KUBECONFIG }}
        # A runner has no tenant's kubeconfig file, which would count as a change of every tenant.
        run: |
          umask 077
          export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
          trap 'rm -f "$KUBECONFIG"' EXIT
          printenv PLAN_KUBECONFIG > "$KUBECONFIG"
          unset PLAN_KUBECONFIG
          ansible-playbook --inventory inventory gpufleet.tenancy.onboard_tenant --check --diff \
            --extra-vars "tenant_plan_dir='$RUNNER_TEMP/plan' tenant_kubeconfig_delivery=secret"

      - name: Keep the plan, also if a tenant is refused
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: plan
          path: ${{ runner.temp }}/plan
          overwrite: true

  # A job of its own, so that none of the pull request's code runs with the right to comment.
  comment:
    needs: plan
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        continue-on-error: true
        with:
          name: plan
          path: plan

      - name: Post the plan, in place of an earlier one
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          {
            echo "<!-- gpufleet plan -->"
            cat plan/plan.md || echo "No plan could be made."
            echo
            echo "For $COMMIT. [Log and plan.json]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID)"
          } > comment.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- gpufleet plan -->"))) | .id'
          earlier=$(gh api "$issues/$NUMBER/comments" --paginate --jq "$ours" | tail -n 1)
          if [ -n "$earlier" ]; then
            gh api --method PATCH "$issues/comments/$earlier" --field body=@comment.md --silent
          else
            gh api --method POST "$issues/$NUMBER/comments" --field body=@comment.md --silent
          fi
