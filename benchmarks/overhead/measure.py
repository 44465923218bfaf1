"""Takes one measurement: `measure.py PACKAGE MODULE.FUNCTION ARGUMENTS DIRECTORY`."""

import json
import sys
from importlib import import_module
from pathlib import Path

import cloudpickle
from tuners import WORKERS


def main(package: str, target: str, arguments: str, directory: str) -> None:
    module_name, function_name = target.split(".")
    module, options = import_module(module_name), json.loads(arguments)
    function = getattr(module, function_name)
    if function.__code__.co_varnames[0] == "tune":
        library, cpus = import_module(package), options.get("slots", WORKERS)
        if package == "ray":
            library.cloudpickle.register_pickle_by_value(module)
            library.init("local", num_cpus=cpus, include_dashboard=False)
        else:
            cloudpickle.register_pickle_by_value(module)
            library.init(num_cpus=cpus)
        figure = function(import_module(f"{package}.tune"), directory, **options)
        library.shutdown()
    else:
        figure = function(package, directory, **options)
    Path(directory, "figure.json").write_text(json.dumps(figure))


if __name__ == "__main__":
    main(*sys.argv[1:])
