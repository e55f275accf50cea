"""A real Gitea on loopback, with one repository, and the variables that its runner gives a job."""

import json
import subprocess
from base64 import b64encode
from pathlib import Path
from typing import Any, Self

from harness.net import free_port, http, listening
from harness.paths import GITEA, clean_environment
from harness.process import Json, Process
from harness.waiting import wait_until

REPOSITORY = "ann/infra"
PASSWORD = "a-Password-1"
SETTINGS = """\
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
JWT_SIGNING_ALGORITHM = HS256
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = immediate
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    """A context manager. `ann` owns the repository, and `robot` is the user of its jobs."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.checkout = folder / "checkout"
        self.checkout.mkdir(parents=True)
        self._env = clean_environment(folder) | {"USER": "git", "GIT_CONFIG_NOSYSTEM": "1"}
        self._tokens: dict[str, str] = {}

    def __enter__(self) -> Self:
        settings = self.folder / "app.ini"
        values = {"folder": self.folder, "port": self.port, "url": self.url}
        settings.write_text(SETTINGS.format(user=self.folder.owner(), **values))
        gitea = [str(GITEA), "--config", str(settings)]
        self._run(*gitea, "migrate")
        ann = ["--username", "ann", "--password", PASSWORD, "--email", "ann@example.org"]
        self._run(*gitea, "admin", "user", "create", "--admin", *ann)
        self._server = Process("gitea", [*gitea, "web"], folder=self.folder, env=self._env)
        self._server.wait_until(lambda: listening(self.port), "its port")

        self._add_token("ann")
        robot = {"username": "robot", "password": PASSWORD, "email": "robot@example.org"}
        self.api("POST", "/admin/users", robot | {"must_change_password": False})
        self._add_token("robot")
        self.api("POST", "/user/repos", {"name": "infra", "default_branch": "main"})
        self.api("PUT", "collaborators/robot", {"permission": "write"})
        self.git("init", "--initial-branch", "main")
        signed = self.url.replace("//", f"//ann:{self._tokens['ann']}@")
        self.git("remote", "add", "origin", f"{signed}/{REPOSITORY}.git")
        return self

    def __exit__(self, *_: object) -> None:
        self._server.close()

    def api(self, method: str, path: str, body: object = None) -> Any:
        """Acts as ann. A path that does not start with `/` is the repository's."""
        status, answer = self._call(method, path, body, f"token {self._tokens['ann']}")
        assert status < 300, (status, answer)
        return json.loads(answer) if answer else None

    def git(self, *arguments: str) -> str:
        return self._run("git", "-c", "user.name=ann", "-c", "user.email=a@example.org", *arguments)

    def push(self, branch: str, files: dict[str, str | None], start: str = "origin/main") -> str:
        """Commits files on top of `start`, or removes those that are `None`. Returns the commit."""
        if self.git("branch", "--remotes"):
            self.git("checkout", "--detach", start)
        for name, text in files.items():
            path = self.checkout / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink()
            else:
                path.write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", f"Change {', '.join(files)}")
        self.git("push", "origin", f"HEAD:refs/heads/{branch}")
        return self.git("rev-parse", "HEAD")

    def open(self, branch: str) -> int:
        pull = self.api("POST", "pulls", {"head": branch, "base": "main", "title": branch})
        return int(pull["number"])

    def merge(self, number: int, style: str) -> str:
        """Returns the commit that main is then at."""
        body = {"Do": style, "delete_branch_after_merge": True}
        as_ann = f"token {self._tokens['ann']}"
        wait_until(
            lambda: self._call("POST", f"pulls/{number}/merge", body, as_ann)[0] == 200,
            "Gitea to find the pull request mergeable",
        )
        self.git("fetch", "origin")
        return self.git("rev-parse", "origin/main")

    def comments(self, number: int) -> list[str]:
        """Those of the jobs."""
        comments = self.api("GET", f"issues/{number}/comments")
        return [it["body"] for it in comments if it["user"]["login"] == "robot"]

    def status(self, commit: str) -> str:
        return str(self.api("GET", f"commits/{commit}/status")["state"])

    def html(self, markdown: str) -> str:
        """As a comment of the repository would show."""
        body = {"Text": markdown, "Mode": "comment", "Context": f"/{REPOSITORY}"}
        status, answer = self._call("POST", "markup", body, f"token {self._tokens['ann']}")
        assert status == 200, answer
        return answer.decode()

    def pull_request_job(self, number: int) -> dict[str, str]:
        pull = self.api("GET", f"pulls/{number}")
        event = {"pull_request": pull}
        return self._job("pull_request", f"refs/pull/{number}/head", pull["head"]["sha"], event)

    def push_job(self, commit: str) -> dict[str, str]:
        return self._job("push", "refs/heads/main", commit, {})

    def _job(self, name: str, ref: str, commit: str, event: Json) -> dict[str, str]:
        """Checks the commit out, and returns the job's variables."""
        self.git("checkout", "--detach", commit)
        path = self.folder / "event.json"
        path.write_text(json.dumps(event | {"repository": self.api("GET", f"/repos/{REPOSITORY}")}))
        return {
            "GITEA_ACTIONS": "true",
            "GITHUB_ACTIONS": "true",
            "GITEA_TOKEN": self._tokens["robot"],
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_API_URL": f"{self.url}/api/v1",
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_ACTOR": "ann",
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(path),
            "GITHUB_REF": ref,
            "GITHUB_SHA": commit,
        }

    def _add_token(self, user: str) -> None:
        basic = b64encode(f"{user}:{PASSWORD}".encode()).decode()
        scopes = ["all"] if user == "ann" else ["write:issue", "write:repository", "read:user"]
        body = {"name": "tests", "scopes": scopes}
        status, answer = self._call("POST", f"/users/{user}/tokens", body, f"Basic {basic}")
        assert status == 201, answer
        self._tokens[user] = json.loads(answer)["sha1"]

    def _call(self, method: str, path: str, body: object, sign: str) -> tuple[int, bytes]:
        path = path if path.startswith("/") else f"/repos/{REPOSITORY}/{path}"
        headers = {"Authorization": sign, "Content-Type": "application/json"}
        content = None if body is None else json.dumps(body).encode()
        return http(method, f"{self.url}/api/v1{path}", content, headers)

    def _run(self, *command: str) -> str:
        done = subprocess.run(
            command, cwd=self.checkout, env=self._env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done
        return done.stdout.strip()
