#include "context.h"

#include <EGL/eglext.h>
#include <GLES3/gl3.h>

#include <cstdlib>
#include <iostream>
#include <sstream>
#include <stdexcept>

namespace {

void require(bool succeeded, const char* step) {
    if (!succeeded) {
        std::ostringstream message;
        message << "cannot " << step << " (EGL error 0x" << std::hex << eglGetError()
                << "); are Mesa's EGL and its drivers installed?";
        throw std::runtime_error(message.str());
    }
}

}  // namespace

Context::Context() {
    // The references come from llvmpipe, so Mesa uses no GPU unless the environment says otherwise.
    setenv("LIBGL_ALWAYS_SOFTWARE", "1", /*overwrite=*/0);

    display_ = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, EGL_DEFAULT_DISPLAY, nullptr);
    require(eglInitialize(display_, nullptr, nullptr), "open a surfaceless display");

    const EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE};
    const EGLContext context =
        eglCreateContext(display_, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, version);
    require(context != EGL_NO_CONTEXT, "create an OpenGL ES 3 context");
    require(eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context), "use the context");
    std::cout << glGetString(GL_VERSION) << " on " << glGetString(GL_RENDERER) << std::endl;
}

Context::~Context() {
    eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    eglTerminate(display_);
}
