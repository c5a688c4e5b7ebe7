#pragma once

#include <GLES3/gl3.h>

#include <vector>

#include "scene.h"

struct Camera {
    Vec3 eye, target;
};

struct Lighting {
    Vec3 toSun;
    Vec3 sunColour, skyColour;  // linear, and may exceed 1
    Vec3 hazeColour;            // the background as shown, into which the ground fades
};

// Draws a scene off screen, with shadows and multisampling. Needs a current `Context`.
class Renderer {
public:
    Renderer(Size size, const std::vector<Object>& scene);

    // Throws if OpenGL has reported an error.
    Image render(const Camera& camera, const Lighting& lighting) const;

private:
    struct Drawable {
        GLuint vertexArray;
        GLsizei indexCount;
        GLuint texture;
        float gloss;
    };

    void drawShadowMap(const Mat4& worldToSun) const;
    void drawLit(const Camera& camera, const Lighting& lighting, const Mat4& worldToSun) const;
    void drawObjects(GLuint program) const;
    Image readFrame() const;

    Size size_;
    GLuint depthProgram_, litProgram_;
    GLuint shadowMap_;
    GLuint shadowFramebuffer_, multisampledFramebuffer_, resolvedFramebuffer_;
    std::vector<Drawable> drawables_;
};
