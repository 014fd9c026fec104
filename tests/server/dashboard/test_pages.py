"""The dashboard in Chromium, as someone on call uses it."""

import random
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from support.app import plain_turn
from support.recorded import MARKUP, check_call_page, recorded_run
from support.server import serving, varied_calls

expect.set_options(timeout=60_000)
FAKE_PERFETTO = """<script>onmessage = ({ data, source }) =>
  data === "PING" ? source.postMessage("PONG", "*") : (document.title = data.perfetto.title +
    JSON.parse(new TextDecoder().decode(data.perfetto.buffer)).displayTimeUnit)</script>"""


def query_of(page):
    return parse_qs(urlsplit(page.url).query)


def after_a_refresh(page):
    with page.expect_response(page.url, timeout=60_000):
        page.clock.fast_forward(60_000)
    page.wait_for_timeout(200)


@pytest.fixture
def server(app, clock, tmp_path):
    (tmp_path / "budget.toml").write_text("max_no_reply_rate = 0.3\n[p95]\nwait_ms = 1700\n")
    clock.set_to_now(-1_100)
    with serving(tmp_path / "data", "--budget", tmp_path / "budget.toml") as server:
        yield server


def test_from_empty_to_healthy_to_a_stage_that_slows_down(app, clock, server, visit):
    rng, page = random.Random(1), visit(server.url + "/")
    assert (page.locator("h1").inner_text(), server.url in page.content()) == (
        "! No turns yet",
        True,
    )
    varied_calls(clock, rng, 30)
    clock.set_to_now(-5)
    plain_turn(clock)
    server.send(app.spans)
    expect(page.locator("#status.good")).to_contain_text("Calls are being answered, within budget")
    app.clear()
    clock.set_to_now(-300)
    varied_calls(clock, rng, 10, slow_ms=900)
    server.send(app.spans)
    expect(page.locator("#status.bad")).to_contain_text("Over budget")
    expect(page.locator("#lately")).to_contain_text("is LLM time to first token.")
    assert server.total("otelvoice_problem", kind="over_budget") == 1
    page.locator("#changed").get_by_role("link", name="See these calls").click()
    expect(page.get_by_role("heading", name="11 calls")).to_be_visible()
    page.close()


def test_nothing_that_the_user_set_moves(app, clock, server, visit):
    varied_calls(clock, random.Random(2), 30)
    plain_turn(clock, MARKUP, language=MARKUP, ttft=5_000)
    server.send(app.spans)
    server.report()
    page = visit(server.url + "/")
    page.clock.install()
    page.reload()
    page.locator("#labels").get_by_role("link", name="ko", exact=True).click()
    expect(page.locator(".chip.on")).to_have_text("language=ko ✕")
    page.locator("#wait-chart").scroll_into_view_if_needed()
    box = page.locator("#wait-chart .u-over").bounding_box()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 50, steps=4)
    page.mouse.up()
    expect(page.locator(".chip.on")).to_have_count(2)
    assert query_of(page).keys() == {"where", "since", "until"}
    page.locator("#wait-chart .u-legend").get_by_text("p95").click()
    page.locator("#typed summary").click()
    page.get_by_label("Where").fill("half typed")
    page.evaluate("scrollTo(0, 300); window.chart = document.querySelector('.u-over')")
    state = """() => [scrollY, document.activeElement.value, chart.isConnected, location.href,
        document.querySelectorAll("#wait-chart .u-series.u-off").length]"""
    before = page.evaluate(state)
    after_a_refresh(page)
    assert page.evaluate(state) == before == [300, "half typed", True, page.url, 1]
    page.locator("#lately p").first.select_text()
    after_a_refresh(page)
    assert (
        page.evaluate("getSelection().toString()") == page.locator("#lately p").first.inner_text()
    )

    page.get_by_role("button", name="Pause").click()
    asked = []
    page.on("request", asked.append)
    page.clock.fast_forward(120_000)
    page.wait_for_timeout(200)
    assert (asked, query_of(page)["paused"]) == ([], ["1"])
    page.go_back()
    expect(page.locator(".chip.on")).to_have_count(1)
    page.locator(".chip.on").click()
    page.locator("#labels").get_by_role("link", name=MARKUP).click()
    expect(page.locator("#worst .id")).to_have_text([MARKUP])
    page.locator("#worst .item").click()
    expect(page.locator("h1")).to_have_text(f"Call {MARKUP}")
    assert (page.locator("img").count(), page.evaluate("window.hit")) == (0, None)
    page.close()


def test_finding_and_hearing_a_call_on_a_phone(app, clock, tmp_path, visit):
    run = recorded_run(app, clock, tmp_path / "run")
    varied_calls(clock, random.Random(3), 6)
    with serving(tmp_path / "data", "--token=s3", "--recordings", run / "recordings") as server:
        body = app.save(tmp_path / "all.jsonl").read_bytes().splitlines()
        assert all(
            server.post(line, "application/json", Authorization="Bearer s3").ok for line in body
        )
        assert server.get("/api/calls", auth=("", "s3")).json()["total"] == 7
        phone = {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark"}
        page = visit(server.url + "/", http_credentials={"username": "", "password": "s3"}, **phone)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_label("Find a call").fill("blue bicycle")
        page.keyboard.press("Enter")
        expect(page.locator("#calls .more")).to_contain_text("“Is my blue bicycle ready?”")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_role("link", name="call/1").click()
        check_call_page(page)
        stand_in = {"body": FAKE_PERFETTO, "content_type": "text/html"}
        page.context.route("https://ui.perfetto.dev/", lambda route: route.fulfill(**stand_in))
        with page.expect_popup() as opened:
            page.get_by_role("button", name="Open in Perfetto").click()
        expect(opened.value).to_have_title("Call call/1ms")
        assert "data:audio/wav" in server.get("/call.html?id=call/1", auth=("", "s3")).text
        page.close()
