# Joins the page's files into one, as a C++ string, so that the build needs no JavaScript tools.
# The modules lose their imports and share one scope, so their top-level names must differ.

set(script "")
foreach(module ${MODULES})
  file(READ ${module} text)
  string(REGEX REPLACE "import {[^}]*} from \"[^\"]*\";" "" text "${text}")
  string(REPLACE "\nexport " "\n" text "${text}")
  string(APPEND script "${text}")
endforeach()
file(READ ${FOLDER}/page.html page)
file(READ ${FOLDER}/page.css style)
file(READ ${FOLDER}/vendor/d3.min.js library)
file(READ ${LICENCE} licence)

string(REPLACE [[<link rel="stylesheet" href="page.css">]] "<style>\n${style}</style>" page "${page}")
string(REPLACE [[<script src="vendor/d3.min.js">]] "<script>\n/*\n${licence}*/\n${library}\n" page "${page}")
string(REPLACE [[<script type="module" src="main.js">]] "<script type=\"module\">\n${script}" page "${page}")
file(WRITE ${OUTPUT} "#include \"report/formats/page/page.h\"
std::string_view whyoom::report::empty_page() { return R\"whyoom_page(${page})whyoom_page\"; }
")
