"""Webhook secret rotation with `forgewake setup FORGE --rotate`."""

from shared.config import load_config
from tests.operate.harness import run_cli, start_local_host


def read_webhook_secrets(config_path, forge="github") -> list[str]:
    forge_config = load_config(config_path).tenants["acme"].forges[forge]
    return [secret.read() for secret in forge_config.webhook_secret]


def test_no_webhook_is_rejected_during_rotation(
    configured_forges, github, browser, config_path, port
):
    dana, old_secret = github.create_user("dana"), browser.app.hook.secret

    def trigger_webhook():
        dana.open_issue(github.repo_names["acme/app"], "An issue")
        github.webhooks.flush()

    with start_local_host(port):
        assert run_cli("setup", "github", "--rotate", "start").exit_code == 0
        trigger_webhook()
    with start_local_host(port):
        trigger_webhook()
        assert run_cli("setup", "github", "--rotate", "finish").exit_code == 0
        trigger_webhook()
    with start_local_host(port):
        trigger_webhook()

    assert [delivery.status for delivery in browser.app.deliveries.values()] == [200] * 4
    assert read_webhook_secrets(config_path) == [browser.app.hook.secret] != [old_secret]


def test_github_keeps_the_old_secret_until_the_deployment_has_the_new_one(
    configured_forges, browser, config_path, port
):
    old_secret = browser.app.hook.secret
    with start_local_host(port):
        run_cli("setup", "github", "--rotate", "start")
        result = run_cli("setup", "github", "--rotate", "finish")

    assert result.exit_code == 1 and "Nothing was changed" in result.stderr
    first_secret, second_secret = read_webhook_secrets(config_path)
    assert browser.app.hook.secret == old_secret == first_secret != second_secret


def test_start_is_rejected_while_a_rotation_is_in_progress(configured_forges):
    run_cli("setup", "github", "--rotate", "start")

    assert "in progress" in run_cli("setup", "github", "--rotate", "start").stderr


def test_linear_rotation_takes_the_secret_from_stdin(configured_forges, linear, config_path, port):
    run_cli("setup", "linear", "--rotate", "start", stdin_text="from Linear\n")
    assert read_webhook_secrets(config_path, "linear") == [linear.hook.secret, "from Linear"]

    with start_local_host(port):
        assert run_cli("setup", "linear", "--rotate", "finish").exit_code == 0

    assert read_webhook_secrets(config_path, "linear") == ["from Linear"]


def test_new_cloud_secret_gets_a_new_id(setup_github, secret_manager, config_path):
    setup_github("--project", "acme-agents")

    result = run_cli("setup", "github", "--rotate", "start")

    ids = ["FORGEWAKE_ACME_GITHUB_WEBHOOK_SECRET", "FORGEWAKE_ACME_GITHUB_WEBHOOK_SECRET_2"]
    references = load_config(config_path).tenants["acme"].github.webhook_secret
    assert [secret.root for secret in references] == [f"env:{id}" for id in ids]
    assert [len(secret_manager.versions[id]) for id in ids] == [1, 1]
    assert "terraform apply" in result.stdout
    assert secret_manager.versions[ids[1]][0] not in result.stdout
