from integration.in_process import client, clock, cloud  # noqa: F401
