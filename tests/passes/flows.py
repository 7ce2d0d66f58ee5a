"""Other people's PT2E quantizers, each as a function from a float model to a q/dq module."""

import copy
from functools import partial

import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from torchao.quantization.pt2e import move_exported_model_to_eval
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e
from torchao.quantization.pt2e.quantizer import arm_inductor_quantizer, x86_inductor_quantizer


def xnnpack(**options):
    config = xnnpack_quantizer.get_symmetric_quantization_config(**options)
    return xnnpack_quantizer.XNNPACKQuantizer().set_global(config)


def x86(**options):
    config = x86_inductor_quantizer.get_default_x86_inductor_quantization_config(**options)
    return x86_inductor_quantizer.X86InductorQuantizer().set_global(config)


def arm():
    config = arm_inductor_quantizer.get_default_arm_inductor_quantization_config()
    return arm_inductor_quantizer.ArmInductorQuantizer().set_global(config)


def tosa(widths=""):
    from executorch.backends.arm.quantizer import arm_quantizer
    from executorch.backends.arm.tosa import TosaSpecification

    quantizer = arm_quantizer.TOSAQuantizer(
        TosaSpecification.create_from_string("TOSA-1.0+INT+int16+int4")
    )
    return quantizer.set_global(
        getattr(arm_quantizer, f"get_symmetric{widths}_quantization_config")()
    )


def cadence(name="CadenceDefaultQuantizer"):
    from executorch.backends.cadence.aot.quantizer import quantizer

    return getattr(quantizer, name)()


QUANTIZERS = {
    "xnnpack": partial(xnnpack, is_per_channel=True),
    "xnnpack-per-tensor": xnnpack,
    "xnnpack-dynamic": partial(xnnpack, is_per_channel=True, is_dynamic=True),
    "x86": x86,
    "x86-reduced": partial(x86, reduce_range=True),
    "x86-qat": partial(x86, is_qat=True),
    "x86-dynamic": partial(x86, is_dynamic=True),
    "arm": arm,
    "tosa": tosa,
    "tosa-a8w4": partial(tosa, "_a8w4"),
    "tosa-a16w8": partial(tosa, "_a16w8"),
    "cadence": cadence,
    "cadence-relu": partial(cadence, "CadenceFusedConvReluQuantizer"),
    "cadence-16": partial(cadence, "CadenceWith16BitConvActivationsQuantizer"),
}


def convert(model, inputs, name="xnnpack", *, dynamic_shapes=None, fold_quantize=True):
    quantizer, is_qat = QUANTIZERS[name](), name.endswith("qat")
    model = copy.deepcopy(model).train(is_qat)
    is_cadence = name.startswith("cadence")
    program = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes, strict=is_cadence)
    if is_cadence:
        table = torch.export.default_decompositions()
        for operator in quantizer.get_ops_to_preserve_from_decomposition():
            table.pop(operator, None)
        program = program.run_decompositions(table)
    module = program.module(check_guards=not name.startswith("tosa"))
    prepared = (prepare_qat_pt2e if is_qat else prepare_pt2e)(module, quantizer)
    with torch.no_grad():
        prepared(*inputs)
    converted = convert_pt2e(prepared, fold_quantize=fold_quantize)
    return move_exported_model_to_eval(converted) if is_qat else converted


def at_stage(module, inputs, stage, dynamic_shapes=None):
    if stage == "converted":
        return module
    program = torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes)
    if stage == "edge":
        from executorch.exir import to_edge

        return to_edge(program).exported_program()
    return program.run_decompositions() if stage == "decomposed" else program
