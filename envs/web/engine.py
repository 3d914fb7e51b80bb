"""The real twin of a web page: Chromium, driven by Playwright. It runs in a `Worker`."""

from __future__ import annotations

import mimetypes
import os
import posixpath
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote, urljoin, urlsplit

from wmgym.core.errors import ConfigError, MissingExtraError, require_extra, short_repr
from wmgym.core.records import Outcome, Turn
from wmgym.envs.common.python_calls import PythonCall
from wmgym.envs.web.actions import ORIGIN, page_action
from wmgym.envs.web.tasks import Site, opening
from wmgym.envs.web.tree import tree_text

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page, Route

Seen = TypeVar("Seen")
FAILED = "The action failed"
_PATIENCE_MS = 3000
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = ("--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--disable-quic", "--disable-gpu")
_NO_PEERS = "delete window.RTCPeerConnection; delete window.webkitRTCPeerConnection"
_LOOKS = 10
_MARK = """() => {
    const within = root => [...root?.querySelectorAll("*") ?? []].flatMap(own => [own, ...within(own.shadowRoot)]);
    const all = within(document.body), seen = new Set([null]);
    let last = all.reduce((most, own) => Math.max(most, +own.getAttribute("bid") || 0), 0);
    for (const own of all) {
        if (seen.has(own.getAttribute("bid"))) own.setAttribute("bid", ++last);
        seen.add(own.getAttribute("bid"));
    }
}"""


def chromium(program: str | None) -> tuple[str, str]:
    """The browser's path, and the engine's version."""
    with require_extra("web", "the real Web env"):
        import playwright  # noqa: F401
    if not (path := next(filter(None, map(shutil.which, [program] if program else _PROGRAMS)), None)):
        raise MissingExtraError(
            "the real Web env needs Chromium; run `apt install chromium`, or pass its path as browser="
        )
    return path, f"Chromium, playwright {version('playwright')}"


class Tab:
    """One page in a context of its own, which is offline: it gets the site's files and nothing else."""

    def __init__(self, program: str) -> None:
        self._browser = _browser(program)
        self._open: Page | None = None

    def reset(self, site: Site) -> str:
        """Open a site's `index.html`."""
        if self._open:
            self._open.context.close()
        context = self._browser.new_context(
            offline=True, service_workers="block", accept_downloads=False, locale="en-US", timezone_id="UTC"
        )
        context.route("**/*", self._serve)
        context.add_init_script(_NO_PEERS)
        self._site = site
        self._page = self._open = context.new_page()
        self._page.goto(ORIGIN)
        return opening(site, self._settled(self._tree))

    def step(self, action: str) -> Turn:
        """Act, and say so before the tree if that could not be done."""
        from playwright.sync_api import Error

        try:
            notice = self._act(page_action(action))
        except Error as error:
            if self._page.is_closed() or not self._browser.is_connected():
                raise
            notice = error.message.partition("\n")[0]
        tree, won, lost = self._settled(
            lambda: (self._tree(), self._holds(self._site.won), self._holds(self._site.lost))
        )
        outcome = Outcome.SUCCESS if won else Outcome.FAILURE if lost else Outcome.ONGOING
        return Turn(action=action, observation=f"{FAILED}: {notice}\n{tree}" if notice else tree, outcome=outcome)

    def admissible_actions(self) -> Sequence[str]:
        """There are none."""
        raise ConfigError("a web page has no admissible actions")

    def _act(self, call: PythonCall) -> str | None:
        page, values = self._page, list(call.arguments.values())
        if "bid" in call.arguments:
            element = page.locator(f'[bid="{values[0]}"]')
            if not element.count():
                return f"there is no element {values[0]!r}"
            getattr(element.first, call.name)(*values[1:], timeout=_PATIENCE_MS)
        elif call.name == "goto":
            page.goto(urljoin(ORIGIN, values[0]))
        elif call.name == "scroll":
            page.mouse.wheel(*values)
        elif call.name == "noop":
            page.wait_for_timeout(sum(values))
        else:
            getattr(page, call.name)()
        return None

    def _settled(self, look: Callable[[], Seen]) -> Seen:
        """What a look at the page gives. A redirect that cuts it short makes it start again."""
        from playwright.sync_api import Error

        for _ in range(_LOOKS):
            with suppress(Error):
                return look()
        return look()

    def _holds(self, expression: str) -> bool:
        from playwright.sync_api import Error

        try:
            return bool(self._page.evaluate(expression))
        except Error as error:
            kind = error.message.partition(": ")[2].partition(":")[0]
            if kind in ("TypeError", "ReferenceError"):  # It reads what this page lacks.
                return False
            if "context was destroyed" in error.message:
                raise
            raise ConfigError(f"the check {short_repr(expression)} failed: {error.message.splitlines()[0]}") from None

    def _tree(self) -> str:
        self._page.wait_for_load_state()
        self._page.evaluate(_MARK)
        session = self._page.context.new_cdp_session(self._page)
        try:
            nodes = session.send("Accessibility.getFullAXTree")["nodes"]
            return tree_text(nodes, session.send("DOM.getDocument", {"depth": -1, "pierce": True})["root"])
        finally:
            session.detach()

    def _serve(self, route: Route) -> None:
        url = route.request.url
        name = unquote(urlsplit(url).path)[1:]
        name = name if name in self._site.files else posixpath.join(name, "index.html")
        if url.startswith(ORIGIN) and name in self._site.files:
            kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
            route.fulfill(body=self._site.files[name], content_type=kind + "; charset=utf-8" * kind.startswith("text"))
        else:
            route.fulfill(status=404, body="<title>Not found</title>", content_type="text/html")


@cache
def _browser(program: str) -> Browser:
    from playwright.sync_api import sync_playwright

    # Chromium cannot have its own sandbox when it runs as root.
    sandbox = not hasattr(os, "geteuid") or os.geteuid() != 0
    return sync_playwright().start().chromium.launch(executable_path=program, args=_FLAGS, chromium_sandbox=sandbox)
