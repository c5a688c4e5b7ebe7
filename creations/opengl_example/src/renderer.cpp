#include "renderer.h"

#include <cstddef>
#include <sstream>
#include <stdexcept>
#include <string>

#include "shaders.h"

namespace {

constexpr int kSamples = 4;  // the most that every OpenGL ES 3 driver offers
constexpr int kShadowMapSide = 1024;
constexpr int kShadowMapUnit = 1;    // Unit 0 holds each object's texture.
constexpr float kViewAngle = 0.56f;  // radians

void attachShader(GLuint program, GLenum stage, const char* source) {
    const GLuint shader = glCreateShader(stage);
    glShaderSource(shader, 1, &source, nullptr);
    glCompileShader(shader);
    GLint isCompiled = GL_FALSE;
    glGetShaderiv(shader, GL_COMPILE_STATUS, &isCompiled);
    if (!isCompiled) {
        char log[2048] = "";
        glGetShaderInfoLog(shader, sizeof log, nullptr, log);
        throw std::runtime_error(std::string("a shader does not compile: ") + log);
    }
    glAttachShader(program, shader);
}

GLuint makeProgram(const char* fragmentShader) {
    const GLuint program = glCreateProgram();
    attachShader(program, GL_VERTEX_SHADER, kVertexShader);
    attachShader(program, GL_FRAGMENT_SHADER, fragmentShader);
    glLinkProgram(program);
    GLint isLinked = GL_FALSE;
    glGetProgramiv(program, GL_LINK_STATUS, &isLinked);
    if (!isLinked) {
        char log[2048] = "";
        glGetProgramInfoLog(program, sizeof log, nullptr, log);
        throw std::runtime_error(std::string("the shaders do not link: ") + log);
    }
    return program;
}

void setUniform(GLuint program, const char* name, Vec3 value) {
    glUniform3f(glGetUniformLocation(program, name), value.x, value.y, value.z);
}

void setUniform(GLuint program, const char* name, const Mat4& value) {
    glUniformMatrix4fv(glGetUniformLocation(program, name), 1, /*transpose=*/GL_TRUE, value.data());
}

template <typename Element>
void fillNewBuffer(GLenum target, const std::vector<Element>& elements) {
    GLuint buffer;
    glGenBuffers(1, &buffer);
    glBindBuffer(target, buffer);
    glBufferData(target, elements.size() * sizeof(Element), elements.data(), GL_STATIC_DRAW);
}

void enableAttribute(GLuint location, GLint floats, std::size_t offset) {
    glEnableVertexAttribArray(location);
    glVertexAttribPointer(location, floats, GL_FLOAT, GL_FALSE, sizeof(Vertex),
                          reinterpret_cast<const void*>(offset));
}

GLuint upload(const Mesh& mesh) {
    GLuint vertexArray;
    glGenVertexArrays(1, &vertexArray);
    glBindVertexArray(vertexArray);
    fillNewBuffer(GL_ARRAY_BUFFER, mesh.vertices);
    fillNewBuffer(GL_ELEMENT_ARRAY_BUFFER, mesh.indices);
    enableAttribute(0, 3, offsetof(Vertex, position));
    enableAttribute(1, 3, offsetof(Vertex, normal));
    enableAttribute(2, 2, offsetof(Vertex, u));
    return vertexArray;
}

GLuint bindNewTexture() {
    GLuint texture;
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_2D, texture);
    return texture;
}

GLuint upload(const Image& image) {
    const GLuint texture = bindNewTexture();
    glTexImage2D(GL_TEXTURE_2D, 0, GL_SRGB8_ALPHA8, image.size.width, image.size.height, 0, GL_RGBA,
                 GL_UNSIGNED_BYTE, image.pixels.data());
    glGenerateMipmap(GL_TEXTURE_2D);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_LINEAR_MIPMAP_LINEAR);
    return texture;
}

GLuint makeShadowMap() {
    const GLuint texture = bindNewTexture();
    glTexStorage2D(GL_TEXTURE_2D, 1, GL_DEPTH_COMPONENT24, kShadowMapSide, kShadowMapSide);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_COMPARE_MODE, GL_COMPARE_REF_TO_TEXTURE);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_LINEAR);
    return texture;
}

GLuint bindNewFramebuffer() {
    GLuint framebuffer;
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    return framebuffer;
}

void attachRenderbuffer(GLenum attachment, GLenum format, Size size, int samples) {
    GLuint renderbuffer;
    glGenRenderbuffers(1, &renderbuffer);
    glBindRenderbuffer(GL_RENDERBUFFER, renderbuffer);
    glRenderbufferStorageMultisample(GL_RENDERBUFFER, samples, format, size.width, size.height);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, attachment, GL_RENDERBUFFER, renderbuffer);
}

}  // namespace

Renderer::Renderer(Size size, const std::vector<Object>& scene)
    : size_(size),
      depthProgram_(makeProgram(kDepthOnlyShader)),
      litProgram_(makeProgram(kLitShader)),
      shadowMap_(makeShadowMap()) {
    shadowFramebuffer_ = bindNewFramebuffer();
    glFramebufferTexture2D(GL_FRAMEBUFFER, GL_DEPTH_ATTACHMENT, GL_TEXTURE_2D, shadowMap_, 0);

    multisampledFramebuffer_ = bindNewFramebuffer();
    attachRenderbuffer(GL_COLOR_ATTACHMENT0, GL_RGBA8, size, kSamples);
    attachRenderbuffer(GL_DEPTH_ATTACHMENT, GL_DEPTH_COMPONENT24, size, kSamples);

    resolvedFramebuffer_ = bindNewFramebuffer();
    attachRenderbuffer(GL_COLOR_ATTACHMENT0, GL_RGBA8, size, /*samples=*/0);

    for (const Object& object : scene) {
        drawables_.push_back({upload(object.mesh), static_cast<GLsizei>(object.mesh.indices.size()),
                              upload(object.texture), object.gloss});
    }
    glEnable(GL_DEPTH_TEST);
    glDisable(GL_DITHER);  // It is on by default, and each driver may dither in its own way.
}

Image Renderer::render(const Camera& camera, const Lighting& lighting) const {
    const Mat4 worldToSun = product(orthographic(3, 12), lookAt({}, lighting.toSun * -1));
    drawShadowMap(worldToSun);
    drawLit(camera, lighting, worldToSun);
    Image frame = readFrame();
    if (const GLenum error = glGetError()) {
        std::ostringstream message;
        message << "OpenGL error 0x" << std::hex << error;
        throw std::runtime_error(message.str());
    }
    return frame;
}

void Renderer::drawShadowMap(const Mat4& worldToSun) const {
    glBindFramebuffer(GL_FRAMEBUFFER, shadowFramebuffer_);
    glViewport(0, 0, kShadowMapSide, kShadowMapSide);
    glClear(GL_DEPTH_BUFFER_BIT);
    glUseProgram(depthProgram_);
    setUniform(depthProgram_, "worldToClip", worldToSun);
    drawObjects(depthProgram_);
}

void Renderer::drawLit(const Camera& camera, const Lighting& lighting,
                       const Mat4& worldToSun) const {
    glBindFramebuffer(GL_FRAMEBUFFER, multisampledFramebuffer_);
    glViewport(0, 0, size_.width, size_.height);
    glClearColor(lighting.hazeColour.x, lighting.hazeColour.y, lighting.hazeColour.z, 1);
    glClear(GL_COLOR_BUFFER_BIT | GL_DEPTH_BUFFER_BIT);

    const float aspect = static_cast<float>(size_.width) / size_.height;
    const Mat4 projection = perspective(kViewAngle, aspect, 0.5f, 50);
    glUseProgram(litProgram_);
    setUniform(litProgram_, "worldToClip", product(projection, lookAt(camera.eye, camera.target)));
    setUniform(litProgram_, "worldToSun", worldToSun);
    setUniform(litProgram_, "eye", camera.eye);
    setUniform(litProgram_, "toSun", normalised(lighting.toSun));
    setUniform(litProgram_, "sunColour", lighting.sunColour);
    setUniform(litProgram_, "skyColour", lighting.skyColour);
    setUniform(litProgram_, "hazeColour", lighting.hazeColour);
    glUniform1i(glGetUniformLocation(litProgram_, "shadowMap"), kShadowMapUnit);
    glActiveTexture(GL_TEXTURE0 + kShadowMapUnit);
    glBindTexture(GL_TEXTURE_2D, shadowMap_);
    glActiveTexture(GL_TEXTURE0);
    drawObjects(litProgram_);
}

void Renderer::drawObjects(GLuint program) const {
    for (const Drawable& drawable : drawables_) {
        glUniform1f(glGetUniformLocation(program, "gloss"), drawable.gloss);
        glBindTexture(GL_TEXTURE_2D, drawable.texture);
        glBindVertexArray(drawable.vertexArray);
        glDrawElements(GL_TRIANGLES, drawable.indexCount, GL_UNSIGNED_INT, nullptr);
    }
}

// Multisampled pixels cannot be read, so they are first resolved into a plain framebuffer.
Image Renderer::readFrame() const {
    const auto [width, height] = size_;
    glBindFramebuffer(GL_READ_FRAMEBUFFER, multisampledFramebuffer_);
    glBindFramebuffer(GL_DRAW_FRAMEBUFFER, resolvedFramebuffer_);
    glBlitFramebuffer(0, 0, width, height, 0, 0, width, height, GL_COLOR_BUFFER_BIT, GL_NEAREST);

    Image frame{size_, std::vector<Pixel>(width * height)};
    glBindFramebuffer(GL_READ_FRAMEBUFFER, resolvedFramebuffer_);
    glReadPixels(0, 0, width, height, GL_RGBA, GL_UNSIGNED_BYTE, frame.pixels.data());
    return frame;
}
