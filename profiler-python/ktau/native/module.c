/* The module `ktau._native`. `_native.pyi` documents what it offers. */

#include "native.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ktau._native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddFunctions(module, library_functions) < 0 ||
                   PyModule_AddFunctions(module, hook_functions) < 0 ||
                   PyModule_AddFunctions(module, launch_functions) < 0 ||
                   PyModule_AddFunctions(module, proxy_functions) < 0 || stack_init() < 0 ||
                   greenlets_init() < 0 || hook_init(module) < 0 || region_init(module) < 0 ||
                   proxy_init() < 0)) {
        Py_CLEAR(module);
    }
    return module;
}
