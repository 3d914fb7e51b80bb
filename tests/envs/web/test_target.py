"""Web, in the real browser."""

import socket

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import Scripted, never_wins

REAL, SIM = "wmgym/Web-Real-v0", "wmgym/Web-Sim-v0"


@pytest.mark.needs("chromium")
def test_a_wrong_booking_loses_and_a_failed_action_is_reported():
    with gym.make(REAL) as env:
        assert env.reset(seed=1)[0] == env.unwrapped.target.scenario("generated/1").observation
        assert env.step("click('99')")[0].startswith("The action failed: there is no element '99'\nRootWebArea")
        assert env.step("fill('1', 'x')")[0].startswith("The action failed: ")
        assert "'Not found'" in env.step("goto('nowhere.html')")[0]
        assert "link 'Guests'" in env.step("go_back()")[0]
        assert "[5] textbox 'Room'" in env.step("goto('booking.html')")[0]
        assert env.step("press('5', 'Enter')")[1:3] == (0, True)


@pytest.mark.parametrize(
    "action",
    [
        "click(5)",
        "click('1\"]')",
        "goto('file:///x')",
        "goto('//other.example')",
        "page.close()",
        "noop(); noop()",
        "click(str(1))",
    ],
)
def test_anything_except_one_literal_call_on_the_site_is_screened(action):
    env = gym.make(SIM, model=Scripted(never_wins))
    env.reset(seed=0)
    observation, *_, info = env.step(action)
    assert observation.startswith("Invalid action: ") and info["source"] == "screen"


@pytest.mark.needs("chromium")
def test_a_users_pages_run_their_scripts_and_reach_no_listener(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        page = f"""<title>Café</title><a href="http://{address}/">Out</a><button onclick="this.id = 'done'">Go</button>
            <script>fetch("http://{address}/"); new WebSocket("ws://{address}/")</script>"""
        (tmp_path / "index.html").write_text(page, encoding="utf-8-sig")
        with gym.make(REAL, data=tmp_path, task="Press Go.", check="document.querySelector('#done').id") as env:
            assert env.reset()[0] == "Task: Press Go.\n\nRootWebArea 'Café'\n\t[1] link 'Out'\n\t[2] button 'Go'"
            assert [env.step(action)[1] for action in ("click('1')", "go_back()", "click('2')")] == [0, 0, 1]
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.needs("chromium")
def test_a_redirect_a_copied_element_and_a_shadow_root_can_be_played(tmp_path):
    (tmp_path / "index.html").write_text('<title>Cart 12</title><span>2</span><a href="hop.html">On</a>')
    (tmp_path / "hop.html").write_text('<meta http-equiv="refresh" content="0;url=end">')
    (tmp_path / "end").mkdir()
    (tmp_path / "end/index.html").write_text(
        """<button onclick="this.after(this.cloneNode(true))">Add</button><p id="host"></p>
        <script>host.attachShadow({mode: "open"}).innerHTML = '<button onclick="done = 1">Go</button>'</script>"""
    )
    with gym.make(REAL, data=tmp_path, task="Press Go.", check="done") as env:
        assert "StaticText '2'" in env.reset()[0]
        env.step("click('2')")
        env.step("noop(200)")
        page = env.step("click('1')")[0]
        assert "[1] button 'Add'" in page and "[5] button 'Add'" in page and "[3] button 'Go'" in page
        assert env.step("click('3')")[1] == 1


def test_a_missing_browser_is_named():
    with pytest.raises(wmgym.MissingExtraError, match="needs Chromium"):
        gym.make(REAL, browser="no-such-browser")
