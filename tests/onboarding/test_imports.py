import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reconciler.core.reasons import BadFile, UsageError
from reconciler.onboarding.importing import MAX_BYTES, convert
from tests.support.declarations import desired

CRUX = {
    "swarm": {
        "agent": "CLAUDE_CONFIG_DIR=/cfg MY_TOKEN=hunter2 claude --api-key hunter2 --model 'big one'",
        "backend": "exec",
        "exec": {"command": "tmux new-session -d -s {name} '{command}'", "stop": "tmux kill-session -t {name}"},
        "router": {"repo": "/src", "slug": "triage"},
        "projects": {
            "api": {"repo": "/src/api", "brief": "Mind the importer.", "agentToolId": 3},
            "my site": {"repo": "site", "agent": "codex"},
        },
    },
    "leadless": {"home": "I read these"},
    "map": {"Site": "my site"},
    "token": "hunter2",
}
SHRIMPHUB = {
    "workspace": "/work",
    "managed_projects": ["game", "tool"],
    "paused_projects": ["tool"],
    "max_active_agents": 3,
    "agent_timeout": 7200,
    "escalation_policy": {"bug": {"max_attempts": 2, "on_exhaust": "research", "research_max_attempts": 2}},
    "llm_provider": "near",
    "llm_providers": {
        "near": {"model": "m", "base_url": "http://localhost/v1", "api_key_env": "NEAR_KEY", "format": "openai"},
        "far": {"model": "n", "base_url": "http://localhost/a/v1", "format": "anthropic", "max_tokens": 9},
        "leaky": {"base_url": "http://me:hunter2@localhost", "format": "openai", "api_key": "hunter2"},
    },
    "mcp_servers": {
        "db": {"command": "db", "args": ["-v", "--token=hunter2"], "env": {"DB": "hunter2", "DB_PORT": "5"}}
    },
    "login_password": "hunter2",
    "gardener_enabled": True,
}
FORGE = """# roles
window specifier codex master
window-invisible coder claude coder task back-one --dangerously-skip-permissions

window lead grok other batch --fast
colour blue
"""


def imported(folder, content, name="config.json"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(
        (content if isinstance(content, str) else json.dumps(content)).encode(errors="surrogatepass")
    )
    result = convert(str(folder / name))
    assert "hunter2" not in repr(result)
    return result, {note.setting for note in result.notes}


def test_crux_leads_keep_their_agent_and_their_tail(tmp_path):
    result, listed = imported(tmp_path, CRUX)
    fleet = desired(result.text)
    api, site, home, router = fleet.units
    assert api.launch.command[2].startswith("claude --model 'big one' 'Read the file")
    assert (api.launch.backend, api.launch.pass_env, api.launch.env[0][0]) == (
        "exec",
        ("MY_TOKEN",),
        "CLAUDE_CONFIG_DIR",
    )
    assert api.supervision.listens == ("crux", "tail", "--project", "api", "...", "--actor", "lead-api")
    assert fleet.texts[api.launch.brief].endswith("--actor lead-api --claim\n\nMind the importer.")
    assert (site.id, site.launch.cwd, site.supervision.listens[3]) == ("my-site/lead", f"{tmp_path}/site", "my site")
    assert (site.launch.command[2].split()[0], home.absence.why) == ("codex", "I read these")
    assert router.supervision.listens == ("crux", "tail", "--unrouted", "...", "--actor", "lead-triage")
    assert fleet.backends["exec"].start == "tmux new-session -d -s {name} {command}"
    assert listed == {"swarm.agent", "swarm.projects.my site", "map", "token", "swarm.router.repo"} | {
        "swarm.projects.api.agentToolId",
        "environment",
    }


def test_crux_on_solo_moves_to_tmux_and_the_router_can_be_off(tmp_path):
    config = {
        "swarm": {"backend": "solo", "solo": {"agentToolId": 1}, "projects": {"a": {}}},
        "leadless": {"unrouted": "off"},
    }
    result, listed = imported(tmp_path, config)
    first, router = desired(result.text).units
    assert (first.launch.backend, first.refusal.reason, router.absence.state) == ("tmux", "no-repo", "leadless")
    assert listed == {"swarm.agent", "swarm.backend", "swarm.solo", "swarm.projects.a.repo", "environment"}


def test_swarm_forge_roles_become_a_pipeline(tmp_path):
    (tmp_path / "swarmforge/roles").mkdir(parents=True)
    prompts = [tmp_path / "swarmforge" / name for name in ("constitution.prompt", "roles/coder.prompt")]
    for prompt in prompts:
        prompt.write_text("text")
    result, listed = imported(tmp_path, "\ufeff" + FORGE.replace("\n", "\r\n"), "swarmforge/swarmforge.conf")
    (project,) = yaml.safe_load(result.text)["projects"].values()
    assert (project["repo"], project["pipeline"]) == (str(tmp_path), ["specifier", "coder", "lead-agent"])
    assert project["agents"]["coder"]["brief_file"] == list(map(str, prompts))
    assert project["agents"]["coder"]["permissions"] == "unrestricted"
    assert project["agents"]["lead-agent"].items() >= {"command": ["grok", "--fast"], "receive": "batch"}.items()
    assert "line 6" in listed
    assert all(any(word in note.reason for note in result.notes) for word in ("master", "back-one", "grok", "other"))


def test_shrimphub_keeps_its_limits_policies_and_provider(tmp_path):
    result, listed = imported(tmp_path, SHRIMPHUB)
    fleet = desired(result.text)
    bug = fleet.types("game")["bug"]
    assert (fleet.projects["game"].repo, fleet.projects["tool"].absence.state) == ("/work/game", "parked")
    assert (fleet.limits.workers, bug.timeout, bug.attempts, bug.on_exhaust, bug.refusal) == (
        3,
        7200,
        2,
        "research",
        None,
    )
    assert (bug.launch.cli, bug.launch.model, bug.launch.pass_env) == ("codex", "m", ("DB", "NEAR_KEY"))
    assert 'model_providers.imported.base_url="http://localhost/v1"' in bug.launch.args
    assert (bug.launch.mcp[0].command, bug.launch.mcp[0].env[0][0]) == (("db", "-v"), "DB_PORT")
    assert yaml.safe_load(result.text)["profiles"]["far"]["env"] == {
        "ANTHROPIC_BASE_URL": "http://localhost/a",
        "ANTHROPIC_API_KEY": "",
    }
    assert listed >= {"login_password", "gardener_enabled", "llm_providers.far.max_tokens", "mcp_servers.db.args"}
    assert "escalation_policy.bug.research_max_attempts" in listed


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ('// mine\n{"swarm": {}}', "not JSON"),
        ("[]", "no format"),
        ('{"a": 1}', "no format"),
        ('{"swarm": ', "not JSON"),
        ('{"a":' * 10**5, "too deep"),
        ('{"managed_projects": [], "agent_timeout": ' + '{"a":' * 45_000 + "1" + "}" * 45_001, "too deep"),
        ('{"swarm": ' + "[" * 64 + "]" * 64 + "}", "too deep"),
        (None, "larger"),
    ],
    ids=["empty", "comment", "list", "other", "cut", "deep", "deep value", "just too deep", "large"],
)
def test_other_files_are_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(BadFile, match=cause):
        imported(tmp_path, " " * (MAX_BYTES + 1) if content is None else content)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_roles_arguments_are_read_as_a_shell_would(tmp_path, newline):
    lines = ["window a claude a --append-system-prompt 'be brief' # it's mine", "window b claude b --x 'open"]
    result, _ = imported(tmp_path, newline.join(lines), "swarmforge.conf")
    _, first, second, *_ = desired(result.text).units
    assert (first.launch.args, second.launch.args) == (("--append-system-prompt", "be brief"), ())
    assert any("quote is not closed" in note.reason for note in result.notes if note.setting == "line 2 (b)")


@pytest.mark.parametrize("typed", [3, 3.0, "3"])
def test_a_number_is_carried_over_however_it_is_spelled(tmp_path, typed):
    assert desired(imported(tmp_path, {"max_active_agents": typed})[0].text).limits.workers == 3


@pytest.mark.parametrize("brief", ["The password: hunter2", "Send Bearer hunter2", "See /login?user=me&code=hunter2"])
def test_a_secret_in_a_brief_is_removed_and_listed(tmp_path, brief):
    result, listed = imported(tmp_path, {"swarm": {"projects": {"a": {"repo": "/a", "brief": brief}}}})
    assert "[removed]" in result.text
    assert "swarm.projects.a.brief" in listed


def test_a_command_of_several_lines_keeps_them(tmp_path):
    result, _ = imported(tmp_path, {"swarm": {"agent": "cd sub\nclaude \\\n -c\n"}})
    assert yaml.safe_load(result.text)["profiles"]["crux"]["command"] == "cd sub \n claude \\\n -c {prompt}"


def test_a_server_cannot_take_the_name_of_ours(tmp_path):
    result, _ = imported(tmp_path, SHRIMPHUB | {"mcp_servers": {"fleet": {"command": "x"}}})
    assert [server.name for server in desired(result.text).units[0].launch.mcp] == ["fleet-server"]


@pytest.mark.parametrize("piece", ["://", "://?", '"\\', "'", "key ", "a1", "{a"])
def test_long_awkward_values_do_not_hang(tmp_path, piece):
    text = piece * (200_000 // len(piece))
    result, _ = imported(tmp_path, {"swarm": {"agent": text, "projects": {"a": {"brief": text}}}})
    assert result.projects == ("a",)


def test_too_many_roles_are_refused(tmp_path):
    with pytest.raises(UsageError, match="more than 10,000"):
        imported(tmp_path, "window a b a\n" * 10_001, "swarmforge.conf")


ODD = st.sampled_from([None, 0, -1, 1.5, True, "", " ", "a'", "\0", "\ud800", "a\nb", "~", [], [1], [""], {}])


def _damaged(value):
    if not isinstance(value, dict):
        return st.one_of(*[st.just(value)] * 3, ODD)
    return st.fixed_dictionaries({key: _damaged(item) for key, item in value.items()}) | st.just(value) | ODD


LINES = st.lists(st.sampled_from(["\nwindow", "a", "A", "claude", "batch", "master", "..", "'", "#", "\0"]))


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(content=_damaged(CRUX) | _damaged(SHRIMPHUB) | LINES.map(" ".join))
def test_whatever_is_converted_is_a_valid_fleet_file(tmp_path, content):
    try:
        result, _ = imported(tmp_path, content, "config")
    except BadFile as error:
        assert error.diagnostics[0].fix
    else:
        assert tuple(desired(result.text).projects) == result.projects
