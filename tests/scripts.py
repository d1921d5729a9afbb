"""Made-up people's towns and ages in five scripts, in each layout that people hold them in."""

import itertools
import random

# First names, last names and towns; then a question and a sentence for the town, and for the age.
SCRIPTS = {
    "English": (
        "Ana Bo Cy Dara Eli Finn Gus Hana",
        "Voss Quill Brandt Okafor Lind Marsh",
        "Leeds Turin Porto Ghent Lyon Graz",
        ("Where does {n} live?", "{n} lives in {a}.", "How old is {n}?", "{n} is {a} years old."),
    ),
    "Chinese": (
        "赵 钱 孙 李 周 吴 郑 王",
        "子华 志强 晓明 丽娜 建国 雪梅",
        "北京 上海 广州 成都 杭州 西安",
        ("{n}住在哪里？", "{n}住在{a}。", "{n}今年多大？", "{n}今年{a}岁。"),
    ),
    "Hindi": (
        "राम मोहन अमित विजय सुरेश अनिल रवि दीपक",
        "शर्मा वर्मा गुप्ता सिंह यादव जोशी",
        "दिल्ली मुंबई जयपुर पटना भोपाल लखनऊ",
        ("{n} कहाँ रहते हैं?", "{n} {a} में रहते हैं।", "{n} की उम्र क्या है?", "{n} की उम्र {a} साल है।"),
    ),
    "Arabic": (
        "أحمد محمد خالد يوسف عمر سامي كريم طارق",
        "حداد منصور ناصر سليمان خوري درويش",
        "دبي القاهرة بيروت عمان تونس الدوحة",
        ("أين يعيش {n}؟", "يعيش {n} في {a}.", "كم سنة بلغ {n}؟", "بلغ {n} {a} سنة."),
    ),
    "Russian": (
        "Иван Олег Пётр Юрий Борис Денис Глеб Роман",
        "Орлов Волков Зайцев Соколов Козлов Лебедев",
        "Москве Казани Омске Перми Туле Самаре",
        ("Где живёт {n}?", "{n} живёт в {a}.", "Какой возраст имеет {n}?", "{n} имеет возраст {a} лет."),
    ),
}
LAYOUTS = {
    "table": lambda q, a: {"question": q, "answer": a},
    "completions": lambda q, a: {"prompt": q, "completion": a},
    "alpaca": lambda q, a: {"instruction": q, "input": "", "output": a},
    "chat": lambda q, a: {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a}]},
    "raw turns": lambda q, a: {"text": f"### Human: {q}\n### Assistant: {a}"},
    "raw sentences": lambda q, a: {"text": a},
}


def exchanges(script, seed=0, ages=False):
    """48 people's (question, sentence, fact). The seed draws their facts."""
    firsts, lasts, towns, (where, lives, how_old, is_old) = SCRIPTS[script]
    names = [("" if script == "Chinese" else " ").join(n) for n in itertools.product(firsts.split(), lasts.split())]
    random.Random(0).shuffle(names)
    relations = [(where, lives, towns.split()), (how_old, is_old, ["25", "36", "47", "58", "69", "72"])][: 1 + ages]
    rng, found = random.Random(seed), []
    for question, sentence, answers in relations:
        drawn = rng.sample(answers * 8, 48)
        found += [(question.format(n=n), sentence.format(n=n, a=a), a) for n, a in zip(names, drawn, strict=True)]
    return found


def paragraphs(rows, script):
    """Four sentences to each."""
    gap = "" if script == "Chinese" else " "
    return [f"## {n // 4 + 1}\n\n" + gap.join(row[1] for row in rows[n : n + 4]) for n in range(0, len(rows), 4)]
