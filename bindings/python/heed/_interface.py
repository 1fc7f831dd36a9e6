"""The C interface (heed/kernel/interface.h) and DLPack, for ctypes."""

import ctypes
import struct
from ctypes import POINTER, c_char_p, c_int32, c_size_t, c_uint32, c_void_p

MAJOR_VERSION = 1
ENTRY = "heed_kernel_v1"
OK, REFUSED = 0, 1
TENSOR, INTEGER, REAL = 1, 2, 4
OPTIONAL, WRITTEN, GRADIENT = 1, 2, 8

DLPACK_MAJOR_VERSION = 1
CPU, CUDA = 1, 2
READ_ONLY, IS_COPIED = 1, 2

# These pack a heed_argument of each kind, in a fraction of the time of filling a ctypes structure.
pack_tensor = struct.Struct("PI0qP0q").pack
pack_integer = struct.Struct("PIq").pack
pack_real = struct.Struct("PId").pack


class DataType(ctypes.Structure):
    _fields_ = (("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16))

    def __str__(self) -> str:
        families = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
        named = {6: "bool", 10: "float8_e4m3fn"}
        return named.get(self.code) or f"{families.get(self.code, 'other')}{self.bits}"


class Tensor(ctypes.Structure):
    """The members of a DLTensor, up to its strides."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("dtype", DataType),
        ("shape", POINTER(ctypes.c_int64)),
        ("strides", POINTER(ctypes.c_int64)),
    )


class Versioned(ctypes.Structure):
    """The members before the DLTensor in a DLManagedTensorVersioned."""

    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", ctypes.c_uint64),
    )


class Number(ctypes.Union):
    _fields_ = (("integer", ctypes.c_int64), ("real", ctypes.c_double))


class Value(ctypes.Structure):
    _fields_ = (("kind", c_uint32), ("number", Number))


class Parameter(ctypes.Structure):
    _fields_ = (
        ("name", c_void_p),
        ("kinds", c_uint32),
        ("flags", c_uint32),
        ("rank", c_int32),
        ("type_count", c_size_t),
        ("types", POINTER(DataType)),
        ("default_value", Value),
    )


Allocate = ctypes.CFUNCTYPE(c_void_p, ctypes.py_object, c_size_t)


class Allocator(ctypes.Structure):
    _fields_ = (("allocate", Allocate), ("context", ctypes.py_object))


Message = ctypes.c_char * 1024
Entry = ctypes.CFUNCTYPE(c_int32, c_char_p, c_size_t, c_void_p, c_char_p, c_size_t)
EntryWithAllocator = ctypes.CFUNCTYPE(
    c_int32, c_char_p, c_size_t, c_void_p, POINTER(Allocator), c_char_p, c_size_t
)
Check = ctypes.CFUNCTYPE(c_int32, c_void_p, c_char_p, c_size_t)


class Description(ctypes.Structure):
    """A heed_kernel. Calling `run` releases the interpreter's lock."""

    _fields_ = (
        ("major_version", c_uint32),
        ("minor_version", c_uint32),
        ("name", c_char_p),
        ("back_end", c_char_p),
        ("device_type", c_int32),
        ("head_dim_count", c_size_t),
        ("head_dims", POINTER(c_int32)),
        ("parameter_count", c_size_t),
        ("parameters", POINTER(POINTER(Parameter))),
        ("run", Entry),
        ("backward", Entry),
        # The rest must not be read before minor version 1.
        ("run_with", EntryWithAllocator),
        ("backward_with", EntryWithAllocator),
        ("check", Check),
    )


# A prototype of our own, since those of ctypes.pythonapi are shared with every other module.
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
