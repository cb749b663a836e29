# Copy this to .github/workflows/ in the repository that holds fleet.yaml, and set the repository
# variable FLEET_PACKAGE to what pip should install, such as git+https://HOST/OWNER/fleet@TAG.
name: fleet plan

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: fleet-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      # This checks out the pull request merged into its base, so HEAD^ is what the fleet runs today.
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"

      - name: Install fleet
        env:
          FLEET_PACKAGE: ${{ vars.FLEET_PACKAGE }}
        run: pipx install --python python3.15 "${FLEET_PACKAGE:?set this repository variable}"

      - name: Write the plan
        run: |
          # A bad file or a refusal belongs in the comment too. The last step fails the job for it.
          fleet plan --against HEAD^ --portable --format markdown > "$RUNNER_TEMP/plan.md" || true
          cat "$RUNNER_TEMP/plan.md" >> "$GITHUB_STEP_SUMMARY"

      - name: Comment
        # A fork's token cannot write. Its plan is in the job's summary.
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/plan.md"

      - name: Annotate the file
        if: ${{ !cancelled() }}
        run: fleet plan --against HEAD^ --portable --format github
