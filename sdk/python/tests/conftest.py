from brink_fixtures import cli, model_name, new_server, server, spool  # noqa: F401
