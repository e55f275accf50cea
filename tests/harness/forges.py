"""Stand-ins for GitHub and GitLab, written from their API descriptions. Both issue OIDC tokens."""

import json
import re
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

from harness.process import Json
from harness.receiver import Received, Receiver, Reply

REPOSITORY_ID, AUDIENCE, TOKEN = 42, "tfleet-tests", "a-forge-token"
PAGE = 2
"""A server may give fewer items than were asked for."""


@dataclass
class Pull:
    head: str
    merged_as: str | None = None
    is_from_fork: bool = False


class StandIn(Receiver, ABC):
    """It has one pull request, whose number is 7."""

    def __init__(self, folder: Path) -> None:
        super().__init__(self._serve)
        self.folder = folder
        self.key = RSAKey.generate_key(2048, {"kid": "one"})
        self.pull = Pull("a" * 40)
        self.main: list[str] = []
        """Its commits, oldest first."""
        self.comments: list[Json] = []
        self.statuses: dict[str, str] = {}
        self.refusals: list[Reply] = []
        """The answers to the next calls of the API."""

    @property
    def settings(self) -> Json:
        return {"issuer": self.url, "audience": AUDIENCE, "repository_id": REPOSITORY_ID}

    def sign(self, claims: Json, key: RSAKey | None = None) -> str:
        usual = {"iss": self.url, "aud": AUDIENCE, "sub": "a", "exp": int(time.time()) + 600}
        return jwt.encode({"alg": "RS256", "kid": "one"}, usual | claims, key or self.key)

    @abstractmethod
    def job(self, commit: str | None = None) -> dict[str, str]:
        """The variables of the job for a push to main, or else for the pull request."""

    @abstractmethod
    def add_comment(self, body: str, is_own: bool = False) -> Json: ...

    @abstractmethod
    def _api(self, route: str, query: dict[str, str], body: Json) -> Reply: ...

    def _serve(self, request: Received) -> Reply:
        url = urlsplit(request.path)
        if url.path == "/.well-known/openid-configuration":
            return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        if url.path == "/keys":
            return 200, {"keys": [self.key.as_dict(private=False)]}
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        if self.refusals:
            return self.refusals.pop(0)
        query, body = dict(parse_qsl(url.query)), json.loads(request.body or "{}")
        return self._api(f"{request.method} {url.path}", query, body)

    def _page(self, route: str, query: dict[str, str], items: list[Json]) -> Reply:
        page = int(query.get("page", "1"))
        link = {"Link": f'<{self.url}{route.split()[1]}?page={page + 1}>; rel="next"'}
        return 200, items[(page - 1) * PAGE :][:PAGE], link if page * PAGE < len(items) else {}

    def _history(self, commit: str) -> list[str]:
        return self.main[self.main.index(commit) :: -1]

    def _edit(self, comment: str, body: Json) -> Reply:
        self.comments[int(comment) - 1]["body"] = body["body"]
        return 200, self.comments[int(comment) - 1]


class GitHub(StandIn):
    def job(self, commit: str | None = None) -> dict[str, str]:
        event = {"repository": {"default_branch": "main"}, "pull_request": self._pull()}
        (path := self.folder / "event.json").write_text(json.dumps(event))
        name, ref = ("push", "refs/heads/main") if commit else ("pull_request", "refs/pull/7/merge")
        self._claims = {"repository_id": str(REPOSITORY_ID), "event_name": name, "ref": ref}
        id_tokens = {
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.url}/id-token?api-version=2.0",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": TOKEN,
        }
        return ({} if self.pull.is_from_fork else id_tokens) | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_API_URL": self.url,
            "GITHUB_REPOSITORY": "acme/infra",
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(path),
            "GITHUB_REF": ref,
            "GITHUB_SHA": commit or "f" * 40,
            "TFLEET_API_AUDIENCE": AUDIENCE,
        }

    def add_comment(self, body: str, is_own: bool = False) -> Json:
        user = {"id": 1, "type": "Bot"} if is_own else {"id": 2, "type": "User"}
        self.comments.append({"id": len(self.comments) + 1, "body": body, "user": user})
        return self.comments[-1]

    def _pull(self) -> Json:
        return {
            "number": 7,
            "state": "closed" if self.pull.merged_as else "open",
            "user": {"login": "pat"},
            "head": {"sha": self.pull.head, "repo": {"id": REPOSITORY_ID + self.pull.is_from_fork}},
            "base": {"ref": "main", "repo": {"id": REPOSITORY_ID}},
            "merged_at": self.pull.merged_as and "2027-01-01T00:00:00Z",
            "merge_commit_sha": self.pull.merged_as or "f" * 40,
        }

    def _api(self, route: str, query: dict[str, str], body: Json) -> Reply:
        is_denied = self.pull.is_from_fork and not route.startswith("GET")
        if route == "GET /user" or is_denied:
            return 403, {"message": "Resource not accessible by integration"}
        pull = self._pull()
        if self.received[-1].headers["X-GitHub-Api-Version"] != "2022-11-28":
            del pull["merge_commit_sha"]  # As from the version 2026-03-10.
        match route.replace(" /repos/acme/infra/", "/").split("/"):
            case ["GET ", "id-token"] if query["api-version"]:
                return 200, {"value": self.sign(self._claims | {"aud": query["audience"]})}
            case ["GET", "pulls", "7"]:
                return 200, pull
            case ["GET", "commits", commit, "pulls"]:
                return 200, [pull] if commit == self.pull.merged_as else []
            case ["GET", "commits"]:
                return 200, [{"sha": it} for it in self._history(query["sha"])]
            case ["GET", "issues", "7", "comments"]:
                return self._page(route, query, self.comments)
            case ["POST", "issues", "7", "comments"] if len(body["body"]) <= 65536:
                return 201, self.add_comment(body["body"], is_own=True)
            case ["PATCH", "issues", "comments", comment] if len(body["body"]) <= 65536:
                return self._edit(comment, body)
            case ["POST", "statuses", commit] if body["context"]:
                assert re.fullmatch("error|failure|pending|success", body["state"])
                self.statuses[commit] = body["state"]
                return 201, body
        return 404, {"message": "Not Found"}


class GitLab(StandIn):
    def job(self, commit: str | None = None) -> dict[str, str]:
        source, ref = ("push", "main") if commit else ("merge_request_event", "change")
        project = str(REPOSITORY_ID + self.pull.is_from_fork)
        claims = {"project_id": project, "pipeline_source": source, "ref": ref}
        merge_request = {
            "CI_MERGE_REQUEST_IID": "7",
            "CI_MERGE_REQUEST_PROJECT_ID": str(REPOSITORY_ID),
            "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": project,
            "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": "",
            "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
        }
        return ({"CI_COMMIT_BRANCH": "main"} if commit else merge_request) | {
            "GITLAB_CI": "true",
            "GITLAB_TOKEN": "" if self.pull.is_from_fork else TOKEN,
            "CI_API_V4_URL": f"{self.url}/api/v4",
            "CI_PROJECT_ID": project,
            "CI_PROJECT_PATH": "acme/infra",
            "CI_PIPELINE_SOURCE": source,
            "CI_DEFAULT_BRANCH": "main",
            "CI_COMMIT_SHA": commit or self.pull.head,
            "TFLEET_API_TOKEN": self.sign(claims | {"ref_type": "branch"}),
        }

    def add_comment(self, body: str, is_own: bool = False) -> Json:
        author = {"id": 1 if is_own else 2}
        self.comments.append({"id": len(self.comments) + 1, "body": body, "author": author})
        return self.comments[-1]

    def _pull(self) -> Json:
        return {
            "iid": 7,
            "author": {"username": "pat"},
            "sha": self.pull.head,
            "target_branch": "main",
            "source_project_id": REPOSITORY_ID + self.pull.is_from_fork,
            "target_project_id": REPOSITORY_ID,
            "state": "merged" if self.pull.merged_as else "opened",
            "merge_commit_sha": None,
            "squash_commit_sha": self.pull.merged_as,
        }

    def _api(self, route: str, query: dict[str, str], body: Json) -> Reply:
        if route == "GET /api/v4/user":
            return 200, {"id": 1}
        match route.replace(f" /api/v4/projects/{REPOSITORY_ID}/", "/").split("/"):
            case ["GET", "merge_requests", "7"]:
                return 200, self._pull()
            case ["GET", "repository", "commits", commit, "merge_requests"]:
                return 200, [self._pull()] if commit == self.pull.merged_as else []
            case ["GET", "repository", "commits"]:
                return 200, [{"id": it} for it in self._history(query["ref_name"])]
            case ["GET", "merge_requests", "7", "notes"]:
                return self._page(route, query, self.comments[::-1])
            case ["POST", "merge_requests", "7", "notes"]:
                return 201, self.add_comment(body["body"], is_own=True)
            case ["PUT", "merge_requests", "7", "notes", comment]:
                return self._edit(comment, body)
            case ["POST", "statuses", commit] if commit in self.main:
                return 403, {"message": "403 Forbidden"}  # A Developer, on a protected branch.
            case ["POST", "statuses", commit] if body["name"]:
                assert re.fullmatch("pending|running|success|failed|canceled", body["state"])
                self.statuses[commit] = body["state"]
                return 201, body
        return 404, {"message": "404 Not Found"}
