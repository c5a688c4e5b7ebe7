#pragma once

#include <EGL/egl.h>

// An OpenGL ES 3 context with no window, current while this object lives. Its end frees every
// OpenGL object that was made in it.
class Context {
public:
    Context();
    ~Context();
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;

private:
    EGLDisplay display_;
};
