"""Drives the system's Chromium without a display, with no way to reach beyond loopback."""

import json
import shutil

from harness import wait_until
from selenium import webdriver
from selenium.webdriver.common.by import By

FLAGS = [
    "--headless=new",
    "--no-sandbox",  # It cannot start as root, which containers are.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def find_program(name):
    path = shutil.which(name)
    assert path, f"no {name}: install Debian's chromium and chromium-driver"
    return path


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        # With both paths given, Selenium looks for nothing to download.
        options.binary_location = find_program("chromium")
        service = webdriver.ChromeService(find_program("chromedriver"))
        for flag in FLAGS:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(options, service)
        self.run = self.driver.execute_script

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def run_before_each_page(self, source):
        self.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": source})

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def map(self, selector, expression):
        """The value of a JavaScript expression for each visible `node` that matches."""
        nodes = "[...document.querySelectorAll(arguments[0])].filter((n) => n.checkVisibility())"
        return self.run(f"return {nodes}.map((node) => {expression})", selector)

    def texts(self, selector):
        return self.map(selector, "node.textContent")

    def figures(self, selector):
        """The terms and values of the description list at or under `selector`."""
        return dict(self.map(f"{selector} dt", "[node.textContent, node.nextSibling.textContent]"))

    def wait_for_text(self, selector, wanted):
        """Returns the whole text of the first match that contains `wanted`."""
        return wait_until(lambda: [text for text in self.texts(selector) if wanted in text])[0]

    def press(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def hover(self, selector):
        actions = webdriver.ActionChains(self.driver, duration=0)
        actions.move_to_element(self.find(selector)).perform()

    def click(self, selector):
        """Where the element is on the screen, so a redraw meanwhile does no harm."""
        place = """(node.scrollIntoView({ block: "nearest" }), node.getBoundingClientRect())"""
        box = wait_until(lambda: self.map(selector, place))[0]
        at = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", at | {"type": "mouseMoved"})
        for kind in ["mousePressed", "mouseReleased"]:
            event = at | {"type": kind, "button": "left", "clickCount": 1}
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def park_pointer(self):
        corner = {"type": "mouseMoved", "x": 0, "y": 0}
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", corner)

    def take_console(self):
        return self.driver.get_log("browser")

    def take_requested_urls(self):
        log = self.driver.get_log("performance")
        events = [json.loads(entry["message"])["message"] for entry in log]
        sent = [event for event in events if event["method"] == "Network.requestWillBeSent"]
        return [event["params"]["request"]["url"] for event in sent]
