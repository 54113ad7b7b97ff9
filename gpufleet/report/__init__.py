"""The pull-request report: what a change of stack config does, in accelerators and dollars."""
