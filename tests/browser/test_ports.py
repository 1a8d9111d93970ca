"""A page from the VM, in the browser that is logged in to Jupyter."""

from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect

from support import eventually
from support.lab import TOKEN
from support.servers import is_open, serving, site

ASSETS = 40
PAGE = "<script>loaded = 0</script>" + "".join(f"<script src=/{n}.js></script>" for n in range(ASSETS))


@pytest.fixture
def app():
    """Yields its port, and the requests that it has had."""

    def answer(path):
        if path.startswith("/to/"):
            return 302, {"Location": unquote(path[4:])}, b""
        if path.endswith(".js"):
            return 200, {"Content-Type": "text/javascript"}, b"loaded++"
        return 200, {"Content-Type": "text/html", "Set-Cookie": "planted=1; Path=/"}, PAGE.encode()

    with serving(site(answer, heard := [])) as port:
        yield port, heard


def test_the_link_opens_the_page_apart_from_jupyter_and_its_cookies(open_lab, app):
    (port, heard), window = app, open_lab()
    context, jupyter = window.page.context, urlsplit(window.page.url)
    # A Jupyter that is opened as localhost, with no base URL, has such a cookie.
    context.add_cookies([{"name": "login", "value": TOKEN, "url": "http://localhost/"}])
    context.add_cookies([{"name": "login", "value": TOKEN, "url": "http://127.0.0.1/"}])
    secrets = [cookie["value"] for cookie in context.cookies()]
    window.new_notebook()
    output = window.run(f"%agentcore forward {port}")
    with context.expect_page() as opening:
        output.get_by_role("link").click()
    (page := opening.value).wait_for_load_state()
    url, local = page.url, urlsplit(page.url).port
    assert page.evaluate("[loaded, opener, document.cookie]") == [ASSETS, None, "planted=1"]

    for host in ("localhost", "127.0.0.1"):
        elsewhere = f"http://{host}:{local}{jupyter.path}"
        for address in (f"{url}to/{elsewhere}", elsewhere):
            page.goto(address)
            assert page.evaluate("[loaded, location.hostname.startsWith('vm-')]") == [ASSETS, True]
        page.evaluate("to => fetch(to, {credentials: 'include', mode: 'no-cors'})", elsewhere)
        socket = "to => new Promise(done => (new WebSocket(to).onclose = () => done()))"
        page.evaluate(socket, elsewhere.replace("http", "ws"))
        page.evaluate(socket, elsewhere.replace("http", "wss"))
        page.evaluate(
            "to => fetch(to, {mode: 'no-cors'}).catch(() => {})", elsewhere.replace("http", "https")
        )
    expect(output).to_contain_text("For HTTPS, use")
    api = f"http://{jupyter.netloc}{jupyter.path.removesuffix('lab')}api/contents"
    assert (
        page.evaluate("to => fetch(to, {credentials: 'include'}).then(() => 'read', () => 'no')", api) == "no"
    )
    assert not [secret for secret in secrets if secret in str(heard)]
    assert {each["domain"] for each in context.cookies() if each["name"] == "planted"}.isdisjoint(
        {"localhost", "127.0.0.1"}
    )

    for each in context.pages[1:]:
        each.close()
    status = window.run("%agentcore status")
    expect(status.get_by_role("link")).to_have_text(url)
    output.get_by_role("button", name="Close").click()
    expect(output).to_contain_text("no longer forwarded")
    expect(status.get_by_role("link")).to_have_count(0)

    window.run(f"%agentcore forward {port} --local-port {local}")
    status.get_by_role("button", name="Close").click()
    eventually(lambda: not is_open(("127.0.0.1", local)))
