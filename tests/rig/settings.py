"""What each harness needs to start with no login, no questions and no network, on the scripted model."""

import json
from pathlib import Path

from tests.rig import pinned

KEY = "dummy-key-for-the-scripted-model"
CODEX_MODEL = "scripted"
GEMINI_MODEL = "gemini-2.5-flash"

_OPENCODE_EXTRAS = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE", "SHARE")


def environment(home: Path, model_url: str) -> dict[str, str]:
    return {
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
        "IS_SANDBOX": "1",  # The sandbox's user is root, to whom bypass mode is otherwise refused.
        "CODEX_HOME": str(home / ".codex"),
        "GEMINI_API_KEY": KEY,
        "GEMINI_MODEL": GEMINI_MODEL,
        "GOOGLE_GEMINI_BASE_URL": model_url,
        "GEMINI_CLI_NO_RELAUNCH": "true",
        "METADATA_SERVER_DETECTION": "none",
        **{f"OPENCODE_DISABLE_{extra}": "true" for extra in _OPENCODE_EXTRAS},
        "npm_config_offline": "true",
        # The rest only save CPU.
        "OPENCODE_DISABLE_FFF": "true",  # Its index of files.
        "OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER": "true",
        "BUN_JSC_useFTLJIT": "0",  # No harness runs for long enough to gain from Bun's costliest compiler.
        "NODE_COMPILE_CACHE": str(pinned.COMPILED),
    }


def write(home: Path, model_url: str) -> None:
    _merge(
        home / ".claude/.claude.json",
        {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "hasResetAutoModeOptInForDefaultOffer": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
        },
    )
    # Auto mode would have the model judge each call. Here scripted work is allowed, and MCP calls are not.
    permissions = {"defaultMode": "default", "allow": ["Bash", "Read", "Edit", "Write", "Agent"]}
    _merge(
        home / ".claude/settings.json",
        {"permissions": permissions, "skipDangerousModePermissionPrompt": True, "prefersReducedMotion": True},
    )
    _merge(home / ".codex/app-server-daemon/settings.json", {"updater": {"autoUpdateEnabled": False}})
    # Codex copies its 400 MB here when its daemon first starts, unless it finds a release in place.
    current = home / ".codex/packages/app-server-daemon/current"
    current.parent.mkdir(parents=True)
    current.symlink_to(next(pinned.MODULES.glob("@openai/codex-linux-*/vendor/*")))
    (home / ".codex/config.toml").write_text(
        f'model = "{CODEX_MODEL}"\n'
        'model_provider = "scripted"\n'
        "check_for_update_on_startup = false\n"
        "mcp_optional_startup_grace_ms = 30000\n"  # A test prompts before MCP servers are up.
        "\n[tui]\nanimations = false\n"  # They take a tenth of a core while a chat is busy.
        "\n[analytics]\nenabled = false\n"
        "\n[feedback]\nenabled = false\n"
        "\n[model_providers.scripted]\n"
        'name = "Scripted"\n'
        f'base_url = "{model_url}/v1"\n'
        'wire_api = "responses"\n'
    )
    _merge(
        home / ".gemini/settings.json",
        {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "tools": {"useRipgrep": False},
        },
    )
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model_url}/v1", "apiKey": KEY},
        "models": {"first": {"name": "First"}, "second": {"name": "Second"}},
    }
    _merge(
        home / ".config/opencode/opencode.json",
        {
            "model": "scripted/first",
            "enabled_providers": ["scripted"],
            "provider": {"scripted": provider},
            "snapshot": False,  # For undo, it would run git several times at each step.
        },
    )


def trust(home: Path, folder: Path) -> None:
    _merge(home / ".claude/.claude.json", {str(folder): {"hasTrustDialogAccepted": True}}, under="projects")
    _merge(home / ".gemini/trustedFolders.json", {str(folder): "TRUST_FOLDER"})
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f'\n[projects.{json.dumps(str(folder), ensure_ascii=False)}]\ntrust_level = "trusted"\n')


def add_mcp_server(home: Path, name: str, command: list[str]) -> None:
    """To every harness, as one of the person's own."""
    server = {"command": command[0], "args": command[1:]}
    _merge(home / ".claude/.claude.json", {name: server}, under="mcpServers")
    _merge(home / ".gemini/settings.json", {name: server}, under="mcpServers")
    _merge(
        home / ".config/opencode/opencode.json", {name: {"type": "local", "command": command}}, under="mcp"
    )
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f"\n[mcp_servers.{name}]\n")
        config.writelines(f"{key} = {json.dumps(value)}\n" for key, value in server.items())


def _merge(path: Path, values: dict, under: str | None = None) -> None:
    settings = json.loads(path.read_text()) if path.exists() else {}
    (settings.setdefault(under, {}) if under else settings).update(values)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings, indent=2) + "\n")
