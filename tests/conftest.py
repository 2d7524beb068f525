from brink_fixtures import model_name, new_server, server, spool  # noqa: F401
