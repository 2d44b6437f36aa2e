"""The contaminated loop and its parts: origins, schedules, workflows and weightings."""
