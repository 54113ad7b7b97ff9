"""Reads the plan from the running stack's config."""

import pulumi
from pulumi.runtime import config as engine_config

from gpufleet.errors import ConfigError
from gpufleet.plan import Plan, plan_from_config
from gpufleet.stackfile import StackConfig


def plan_from_stack() -> Plan:
    # pulumi.Config cannot list keys, and a misspelled key must not pass unnoticed.
    values = {**engine_config.get_config_env(), **engine_config.CONFIG.get()}
    try:
        return plan_from_config(StackConfig.from_engine(pulumi.get_stack(), values))
    except ConfigError as error:
        raise pulumi.RunError(str(error)) from None  # printed without a traceback
