// C functions that call Python ones. Unlike ctypes' callbacks, they pass an exception on to their caller.
//
// The few functions of Python's stable ABI are declared here, so that its headers need not be installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

struct PyObject;

extern "C" {
PyObject* PyObject_CallFunction(PyObject* function, const char* format, ...);
long long PyLong_AsLongLong(PyObject* number);
double PyFloat_AsDouble(PyObject* number);
void Py_IncRef(PyObject* object);
void Py_DecRef(PyObject* object);
}

template <class T>
constexpr char format_of = std::is_pointer_v<T> ? 'O' : sizeof(T) == 8 ? 'L' : 'i';

template <int NUMBER>
PyObject* target;

// Cython looks for an exception after a null object or address, and after any other result of -1.
template <int NUMBER, class Result, class... Arguments>
Result forward(Arguments... arguments) {
  static constexpr char format[] = {'(', format_of<Arguments>..., ')', '\0'};
  PyObject* result = PyObject_CallFunction(target<NUMBER>, format, arguments...);
  if constexpr (std::is_pointer_v<Result>) {
    return result;
  } else {
    if (!result) return std::is_same_v<Result, intptr_t> ? 0 : -1;
    const Result value = std::is_floating_point_v<Result> ? Result(PyFloat_AsDouble(result))
                                                          : Result(PyLong_AsLongLong(result));
    Py_DecRef(result);
    return value;
  }
}

// `bind_NUMBER(function)` gives the address of a C function of these types, which calls that Python one.
#define FORWARD(NUMBER, ...)                                       \
  extern "C" void* bind_##NUMBER(PyObject* function) {             \
    Py_IncRef(target<NUMBER> = function);                          \
    return reinterpret_cast<void*>(&forward<NUMBER, __VA_ARGS__>); \
  }
