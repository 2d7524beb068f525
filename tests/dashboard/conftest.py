from brink_browser import browser, new_tab  # noqa: F401
