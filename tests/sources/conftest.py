from tests.pages import page_for, site

__all__ = ["page_for", "site"]
