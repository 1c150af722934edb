"""Helpers for the tests that drive the page in a browser."""

from pathlib import Path

from playwright.sync_api import expect

#: Options of a browser context.
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
MARKUP = "<img src=x onerror=alert(1)> & co/?#"


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def get_link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def has_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]


def select_dates(page, first_day, last_day):
    page.locator(".dates > button").click()
    page.get_by_label("First day").fill(first_day)
    page.get_by_label("Last day").fill(last_day)
    get_button(page, "Apply").click()


def drag_across_chart(page, start_fraction, end_fraction):
    """Drag between two fractions of the width of the first chart's plotting area."""
    area = page.locator(".u-over").first
    expect(area).to_be_visible()
    area.hover()
    box = area.bounding_box()
    y = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + start_fraction * box["width"], y)
    page.mouse.down()
    page.mouse.move(box["x"] + end_fraction * box["width"], y, steps=3)
    page.mouse.up()


def download_file(page, button_name):
    """Click the first button of that name, and return the bytes that it saves."""
    with page.expect_download() as download:
        get_button(page, button_name).first.click()
    return Path(download.value.path()).read_bytes()


def patch_responses(page, pattern, patch):
    """Pass the JSON of each response whose URL matches `pattern` through `patch`."""
    page.route(pattern, lambda route: route.fulfill(json=patch(route.fetch().json())))
