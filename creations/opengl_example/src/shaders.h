#pragma once

inline constexpr char kVertexShader[] = R"(#version 300 es
layout(location = 0) in vec3 inPosition;
layout(location = 1) in vec3 inNormal;
layout(location = 2) in vec2 inUv;
uniform mat4 worldToClip;
centroid out vec3 position;
centroid out vec3 normal;
out vec2 uv;

void main() {
    position = inPosition;
    normal = inNormal;
    uv = inUv;
    gl_Position = worldToClip * vec4(inPosition, 1.0);
}
)";

inline constexpr char kDepthOnlyShader[] = R"(#version 300 es
void main() {}
)";

inline constexpr char kLitShader[] = R"(#version 300 es
precision highp float;
centroid in vec3 position;
centroid in vec3 normal;
in vec2 uv;
uniform sampler2D surfaceTexture;
uniform highp sampler2DShadow shadowMap;
uniform mat4 worldToSun;
uniform vec3 eye, toSun, sunColour, skyColour, hazeColour;
uniform float gloss;
out vec4 colour;

// From 0 in shadow to 1 in sunlight. Nine samples soften the edge.
float sunlight(vec3 n) {
    // Starting a little off the surface keeps it from shadowing itself.
    vec3 centre = (worldToSun * vec4(position + 0.025 * n, 1.0)).xyz * 0.5 + 0.5;
    if (any(greaterThan(abs(centre - 0.5), vec3(0.49)))) {
        return 1.0;  // Nothing casts a shadow outside the map.
    }
    vec2 texel = 1.0 / vec2(textureSize(shadowMap, 0));
    float lit = 0.0;
    for (int y = -1; y <= 1; ++y) {
        for (int x = -1; x <= 1; ++x) {
            lit += textureLod(shadowMap, centre + vec3(vec2(x, y) * texel, 0.0), 0.0);
        }
    }
    return lit / 9.0;
}

void main() {
    vec3 n = normalize(gl_FrontFacing ? normal : -normal);
    vec3 toEye = normalize(eye - position);
    vec3 sun = sunColour * sunlight(n) * max(dot(n, toSun), 0.0);
    vec3 ambient = mix(0.25 * toSun.y * sunColour, skyColour, 0.5 + 0.5 * n.y);
    float highlight = 1.5 * pow(max(dot(n, normalize(toSun + toEye)), 0.0), 120.0 * gloss + 8.0);
    float rim = pow(1.0 - min(abs(dot(n, toEye)), 1.0), 4.0);

    vec3 light = texture(surfaceTexture, uv).rgb * (sun + ambient);
    light += gloss * (highlight * sun + rim * skyColour);
    vec3 shown = pow(1.0 - exp(-light), vec3(1.0 / 2.2));  // tone mapping, then gamma
    colour = vec4(mix(shown, hazeColour, smoothstep(3.0, 11.0, length(position.xz))), 1.0);
}
)";
