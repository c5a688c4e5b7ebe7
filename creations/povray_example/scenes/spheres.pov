// A mirror sphere and two matte spheres on a checkered floor.
#version 3.7;
global_settings { assumed_gamma 1 }
camera { location <0, 2.2, -6> look_at <0, 0.8, 0> angle 48 }
light_source { <-5, 8, -6> rgb 1.2 }
background { rgb <0.35, 0.5, 0.8> }

box { <-5, -1, -3>, <5, 0, 5> pigment { checker rgb 0.75, rgb 0.2 translate -0.5 * y } }
sphere { <0, 1, 0.6>, 1 pigment { rgb 0.1 } finish { reflection 0.8 specular 0.8 } }
sphere { <-1.6, 0.55, -0.4>, 0.55 pigment { rgb <0.8, 0.1, 0.1> } finish { phong 0.6 } }
sphere { <1.5, 0.4, -0.8>, 0.4 pigment { rgb <0.1, 0.3, 0.8> } finish { phong 0.6 } }
