"""Well-known names. Only these, and a skill's own words, turn an import into a package.

A module's name often belongs to someone else's package on the index. So add a name here only after checking
it against the installed package's files, or against what the index says of the package.
"""

from typing import NamedTuple


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in text.split())


_SAME_NAME = _words(
    """accelerate aiofiles aiohttp altair anndata anthropic anyio arrow arviz astropy asyncpg babel bcrypt
    bioservices black bleach bokeh boto3 botocore cairosvg catboost certifi chardet charset_normalizer
    chromadb click cobra colorama croniter cryptography cvxpy dash dask datamol datasets deepchem
    defusedxml diffusers diskcache django docx2txt docxtpl duckdb ebooklib edge_tts elevenlabs emoji
    fastapi fastmcp fastparquet feedparser filelock flask folium fsspec ftfy gensim geopandas geopy gget
    gradio graphviz groq gspread gymnasium h5py html2text html5lib httpx huggingface_hub humanize
    icalendar imageio imageio_ffmpeg img2pdf ipykernel jax jinja2 jmespath joblib jsonschema kaleido keras
    keyring langchain langchain_anthropic langchain_community langchain_core langchain_openai langdetect
    langgraph librosa lifelines lightgbm lightning litellm loguru lxml mammoth markdown markdownify
    markitdown markupsafe matplotlib mcp mistralai mistune mlflow mne moviepy mpmath msal msgpack mutagen
    nbconvert nbformat networkx nibabel nltk numba numpy ollama onnx onnxruntime openai openpyxl optuna
    orjson packaging pandas paramiko pathspec pdf2image pdfplumber pendulum pexpect pikepdf pint
    playwright plotly polars praw prettytable psutil psycopg pyarrow pydantic pydantic_settings pydeseq2
    pydicom pydot pydub pygments pymatgen pymc pymongo pymoo pymupdf pymysql pyparsing pypdf pypdfium2
    pyperclip pyproj pysam pytesseract pytest pytz pyvis qiskit qrcode rapidfuzz rasterio rdflib rdkit
    redis regex replicate reportlab requests rich scanpy scipy scrapy seaborn selenium semver
    sentence_transformers shap shapely simpy slack_sdk soundfile spacy sqlalchemy sqlglot sqlparse
    stable_baselines3 starlette statsmodels streamlit stripe structlog supabase svgwrite sympy tabulate
    tenacity tensorflow termcolor textblob textstat tifffile tiktoken tokenizers toml tomli tomli_w
    tomlkit torch torch_geometric torchaudio torchvision tqdm trafilatura transformers trimesh tweepy
    twilio typer typing_extensions tzdata tzlocal unidecode urllib3 uvicorn validators wandb watchdog
    weasyprint websockets wordcloud xarray xgboost xlrd xlsxwriter xmltodict yfinance
    youtube_transcript_api yt_dlp zarr zstandard"""
)
PYTHON_PACKAGES = {module: module.replace("_", "-") for module in _SAME_NAME} | _pairs(
    """attr=attrs attrs=attrs azure.identity=azure-identity azure.storage.blob=azure-storage-blob
    Bio=biopython bs4=beautifulsoup4 Crypto=pycryptodome cv2=opencv-python-headless
    dateutil=python-dateutil dns=dnspython docx=python-docx dotenv=python-dotenv faiss=faiss-cpu
    faker=faker fitz=pymupdf fontTools=fonttools fpdf=fpdf2 frontmatter=python-frontmatter git=gitpython
    github=pygithub google.auth=google-auth google.cloud.bigquery=google-cloud-bigquery
    google.cloud.storage=google-cloud-storage google.genai=google-genai
    google.generativeai=google-generativeai google.oauth2=google-auth google.protobuf=protobuf
    google_auth_oauthlib=google-auth-oauthlib googleapiclient=google-api-python-client grpc=grpcio
    imblearn=imbalanced-learn IPython=ipython jose=python-jose jwt=pyjwt magic=python-magic
    markdown_it=markdown-it-py mpl_toolkits=matplotlib nacl=pynacl netCDF4=netcdf4 odf=odfpy
    OpenSSL=pyopenssl pdfminer=pdfminer-six PIL=pillow pptx=python-pptx psycopg2=psycopg2-binary
    PyPDF2=pypdf2 pytorch_lightning=pytorch-lightning readability=readability-lxml ruamel.yaml=ruamel-yaml
    scvi=scvi-tools serial=pyserial six=six skbio=scikit-bio skimage=scikit-image sklearn=scikit-learn
    slugify=python-slugify umap=umap-learn websocket=websocket-client whisper=openai-whisper yaml=pyyaml
    zmq=pyzmq"""
)
"""By module, the package that provides it."""

VERY_LARGE = _words(
    """accelerate deepchem diffusers jax lightning openai-whisper pytorch-lightning scvi-tools
    sentence-transformers stable-baselines3 tensorflow torch torch-geometric torchaudio torchvision"""
)
"""These bring gigabytes, so they are not installed for a mere example or an optional import."""

NPM_PACKAGES = _words(
    """@anthropic-ai/sdk @google/genai @modelcontextprotocol/sdk @mozilla/readability @octokit/rest
    @playwright/test adm-zip ajv archiver axios chalk cheerio commander csv-parse d3 date-fns dayjs docx
    dotenv exceljs express fast-glob fast-xml-parser form-data fs-extra glob gray-matter handlebars
    js-yaml jsdom jszip lodash mammoth markdown-it marked minimist node-fetch openai papaparse pdf-lib
    pdfjs-dist pdfkit playwright playwright-core pptxgenjs puppeteer puppeteer-core react react-dom
    react-icons semver sharp turndown typescript undici uuid ws xlsx xml2js yaml yargs zod"""
)
NODE_MODULES = _words(
    """assert async_hooks buffer child_process cluster console constants crypto dgram diagnostics_channel
    dns domain events fs http http2 https inspector module net os path perf_hooks process punycode
    querystring readline repl stream string_decoder timers tls tty url util v8 vm wasi worker_threads zlib"""
)
BASIC_PROGRAMS = _words(
    """awk bash cat chmod cmd cp cut date df diff du echo env find grep head kill ln ls mkdir mv open
    osascript pip pip3 powershell ps python python3 rm sed sh sleep sort start sudo tail tar touch uname
    wc where which xdg-open apt apt-get brew clear cls"""
)
"""Every system has these, or a script uses them only on a system that does."""


class SystemPackage(NamedTuple):
    """A program's package for each package manager. Empty if that manager's own repositories lack it."""

    apt: str = ""
    dnf: str = ""
    brew: str = ""


PROGRAMS = {
    name: SystemPackage(*packages)
    for names, *packages in (
        *(
            (name, name, name, name)
            for name in _words(
                "cmake curl gcc gh git gnuplot jq make pandoc qpdf rsync ruby tmux unzip wget zip"
            )
        ),
        ("node", "nodejs", "nodejs", "node"),
        ("npm npx", "npm", "npm", "node"),
        ("soffice libreoffice", "libreoffice", "libreoffice", "--cask libreoffice"),
        ("pdftotext pdftoppm pdfimages pdfinfo", "poppler-utils", "poppler-utils", "poppler"),
        ("ffmpeg ffprobe", "ffmpeg", "ffmpeg-free", "ffmpeg"),
        ("magick mogrify", "imagemagick", "ImageMagick", "imagemagick"),
        ("tesseract", "tesseract-ocr", "tesseract", "tesseract"),
        ("dot", "graphviz", "graphviz", "graphviz"),
        ("gs", "ghostscript", "ghostscript", "ghostscript"),
        ("pdflatex bibtex", "texlive-latex-extra", "texlive-latex", "texlive"),
        ("xelatex", "texlive-xetex", "texlive-xetex", "texlive"),
        ("pdftk", "pdftk-java", "pdftk-java", "pdftk-java"),
        ("exiftool", "libimage-exiftool-perl", "perl-Image-ExifTool", "exiftool"),
        ("rg", "ripgrep", "ripgrep", "ripgrep"),
        ("sqlite3", "sqlite3", "sqlite", "sqlite"),
        ("psql pg_dump", "postgresql-client", "postgresql", "libpq"),
        ("cargo rustc", "cargo", "cargo", "rust"),
        ("go", "golang-go", "golang", "go"),
        ("java javac", "default-jdk", "java-latest-openjdk-devel", "openjdk"),
        ("mvn", "maven", "maven", "maven"),
        ("Rscript", "r-base", "R", "r"),
        ("php", "php-cli", "php-cli", "php"),
        ("xmllint", "libxml2-utils", "libxml2", "libxml2"),
        ("bc", "bc", "bc", "bc"),
        ("docker", "docker.io", "moby-engine", "docker"),
        ("aws", "awscli", "awscli2", "awscli"),
        ("uv uvx", "", "uv", "uv"),
        ("az", "", "azure-cli", "azure-cli"),
        ("kubectl", "", "", "kubernetes-cli"),
        ("helm", "", "helm", "helm"),
        ("dotnet", "", "", "dotnet"),
        ("pnpm", "", "", "pnpm"),
        ("yarn", "", "", "yarn"),
        ("deno", "", "", "deno"),
        ("bun gcloud pwsh terraform", "", "", ""),
    )
    for name in names.split()
}
"""Other words at the start of a line in instructions are too often prose or placeholders to be reported."""
